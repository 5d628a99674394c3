-- One row per line of the orders files, with the purchase it describes. That is null if it matches nothing.
with lines as (
    select *, coalesce('id ' || order_id, 'by ' || visitor || ' ' || epoch(time)) as filed
    from filed_lines
    -- Exports overlap, so an order is taken from one file: the last read of those that have most of it.
    qualify source = first(source) over (partition by filed order by lines_in_source desc, source desc)
),
filed as (
    select filed, any_value(order_id) as order_id, min(visitor) as visitor, min(time) as time
    from lines
    group by filed
),
seen as (
    select distinct visitor, purchase, order_id, time from purchases
),
by_id as (
    select filed.filed, seen.visitor, seen.purchase, seen.time
    from filed
    join seen on ltrim(lower(filed.order_id), '#') = ltrim(lower(seen.order_id), '#')
    qualify row_number() over (partition by filed.filed order by seen.time, seen.visitor) = 1
),
by_time as (
    select filed.filed, seen.visitor, seen.purchase, seen.time, abs(epoch(filed.time - seen.time)) as distance
    from (select * from filed anti join by_id using (filed)) as filed
    join (select * from seen anti join by_id using (visitor, purchase)) as seen using (visitor)
    where distance * 1e6 <= $gap and (filed.order_id is null or seen.order_id is null)
    -- Each must be the other's nearest.
    qualify row_number() over (partition by filed.filed order by distance, seen.purchase) = 1
        and row_number() over (partition by seen.visitor, seen.purchase order by distance, filed.filed) = 1
),
matched as (
    select * from by_id union all select * exclude (distance) from by_time
),
-- The events show no purchase, but the visitor was in the shop at that time.
by_session as (
    select filed.filed, filed.visitor, filed.filed as purchase, least(filed.time, sessions."end") as time
    from (select * from filed anti join matched using (filed)) as filed
    asof join sessions on filed.visitor = sessions.visitor and filed.time >= sessions.start
    where filed.time <= sessions."end" + to_microseconds($gap)
)
select
    found.visitor, found.purchase, lines.order_id, coalesce(found.time, lines.time) as time,
    lines.item, lines.category, lines.revenue, lines.filed, lines.file, lines.line
from lines
left join (select * from matched union all select * from by_session) as found using (filed)
order by lines.file, lines.line
