-- One row per line of each distinct purchase that the events report, however many rows or reloads report it.
with reports as (
    select
        *,
        -- Rows with no order id are one purchase if they share a second.
        coalesce('id ' || order_id, 'at ' || epoch(date_trunc('second', time))) as purchase,
        coalesce(item, category, '') as product
    from purchase_lines
),
lines as (
    select *
    from reports
    window
        -- Without an item, only the amount tells one line from another.
        same_line as (partition by visitor, purchase, product, if(item is null, revenue, null)),
        same_report as (partition by visitor, purchase, item, revenue, time, source)
    -- A line counts as it was first reported, or as a later file corrects that report.
    qualify rank() over (same_line order by time, source desc) = 1
        -- Under an order id, a row for the very same item is the same line.
        and (order_id is null or item is null or row_number() over (same_report order by category) = 1)
),
whole as (
    select
        visitor,
        purchase,
        any_value(order_id) as order_id,
        min(time) as time,
        min(browsed_before) as browsed_before,
        list_sort(list(product || ' ' || coalesce(revenue, 0))) as content,
        bool_and(product = '' and revenue is null) as is_bare
    from lines
    group by visitor, purchase
),
firsts as (
    select visitor, purchase, order_id, time
    from whole
    window history as (partition by visitor order by time, purchase)
    qualify
        -- A reload: no id, the same content as the purchase just before, and no shopping in between.
        not coalesce(
            order_id is null
            and content = lag(content) over history
            and browsed_before = lag(browsed_before) over history
            and time - lag(time) over history <= to_microseconds($gap),
            false
        )
        -- A second visitor with the same id, and the same content or none, opened the confirmation on another device.
        -- An id that many share is no id.
        and (order_id is null or count(*) over (partition by order_id, content) > 2
            or row_number() over (partition by order_id order by time, visitor) = 1
            or not (is_bare or row_number() over (partition by order_id, content order by time, visitor) > 1))
)
select firsts.visitor, firsts.purchase, firsts.order_id, firsts.time, lines.item, lines.category, lines.revenue
from firsts
join lines using (visitor, purchase)
order by all
