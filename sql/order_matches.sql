-- One row per order in the orders files that matches a visit, with the purchase that it describes.
with id_pairs as (
    select filed, purchases.*, 1 as id_column from filed_orders join purchases using (id)
    union all
    select filed, purchases.*, 2 from filed_orders join purchases on other_id = purchases.id
),
best_pairs as (
    select *
    from (select *, count(*) over (partition by id_column) as pairs from id_pairs)
    -- One order's number may be another's id. The column that matches more often is the one that the site uses.
    qualify row_number() over (partition by visitor, purchase order by pairs desc, id_column, filed) = 1
),
by_id as (
    select filed, visitor, purchase, time
    from best_pairs
    qualify row_number() over (partition by filed order by pairs desc, time, visitor) = 1
),
by_visitor as (
    select filed, visitor, purchase, purchases.time
    from (select * from filed_orders anti join by_id using (filed)) as orders
    join (select * from purchases anti join by_id using (visitor, purchase)) as purchases using (visitor)
    where abs(epoch(orders.time - purchases.time)) * 1e6 <= $gap and (orders.id is null or purchases.id is null)
    -- Each must be the other's nearest.
    qualify row_number() over (partition by filed order by abs(epoch(orders.time - purchases.time)), purchase) = 1
        and row_number() over (
            partition by visitor, purchase order by abs(epoch(orders.time - purchases.time)), filed
        ) = 1
),
identified as (
    select * from by_id union all select * from by_visitor
),
-- Magento's and Shopify's thank-you pages name no order, and their exports name no visitor. Only the clock joins them.
nameless_orders as (
    select filed, time
    from filed_orders
    anti join identified using (filed)
    anti join sessions using (visitor)
    where time is not null
),
nameless_purchases as (
    select visitor, purchase, time
    from purchases
    anti join identified using (visitor, purchase)
    where id is null
        and time >= (select min(time) - interval 5 minute from nameless_orders)
        and time <= (select max(time) + interval 5 minute from nameless_orders)
),
near as (
    select filed, visitor, purchase, seen.time, abs(epoch(orders.time - seen.time)) as distance
    -- By five-minute slots, since a join on a range of times compares every pair.
    from (select *, epoch(time)::bigint // 300 + unnest([-1, 0, 1]) as slot from nameless_orders) as orders
    join nameless_purchases as seen on slot = epoch(seen.time)::bigint // 300
    where distance <= 300
),
nearest as (
    select filed, visitor, purchase, time
    from near
    -- Each must be the other's one nearest. A count in order of distance includes ties.
    qualify count(*) over (partition by filed order by distance) = 1
        and count(*) over (partition by visitor, purchase order by distance) = 1
),
by_clock as (
    select *
    from nearest
    -- Under a wrong time zone, chance pairs up to two thirds of a busy shop's purchases.
    where (select count(*) from nearest) >= 0.75 * (select count(*) from nameless_purchases)
),
matched as (
    select * from identified union all select * from by_clock
),
-- The events show no purchase, but the visitor was in the shop at that time.
by_session as (
    select filed, orders.visitor, filed as purchase, least(orders.time, sessions."end") as time
    from (select * from filed_orders anti join matched using (filed)) as orders
    asof join sessions on orders.visitor = sessions.visitor and orders.time >= sessions.start
    where orders.time <= sessions."end" + to_microseconds($gap)
)
select * from matched union all select * from by_session
order by filed
