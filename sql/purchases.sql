-- One row per line that a purchase event reports. All but the first report of each line is a repeat.
with reports as (
    select
        *,
        -- Rows with no order id are one purchase if they share a second.
        coalesce('id ' || order_id, 'at ' || epoch(date_trunc('second', time))) as purchase,
        coalesce(item || coalesce(' ' || variant, ''), category, '') as product
    from purchase_lines
),
lines as (
    select
        *,
        -- A line counts as it was first reported, or as a newer file corrects that report.
        rank() over (same_line order by time, source desc) = 1
        -- Under an order id, another row for the very same item is the same line.
        and (order_id is null or item is null or row_number() over (same_row order by category) = 1)
        -- An event that states its order's value holds the whole order.
        and (subtotal is null or rank() over (whole_reports order by time, source desc) = 1) as is_first
    from reports
    window
        -- Without an item, only the amount tells one line from another.
        same_line as (partition by visitor, purchase, product, if(item is null, revenue, null)),
        same_row as (partition by visitor, purchase, product, revenue, time, source, position),
        whole_reports as (partition by visitor, purchase, subtotal is null)
),
whole as (
    select
        visitor,
        purchase,
        any_value(order_id) as order_id,
        min(time) as time,
        min(browsed_before) as browsed_before,
        list_sort(list(product || ' ' || coalesce(revenue, subtotal, order_total, 0))) as content,
        bool_and(product = '' and coalesce(revenue, subtotal, order_total) is null) as is_bare
    from lines
    where is_first
    group by visitor, purchase
),
firsts as (
    select visitor, purchase, time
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
        and (order_id is null
            or row_number() over (partition by order_id order by time, visitor) = 1
            or not (is_bare or row_number() over (partition by order_id, content order by time, visitor) > 1))
)
select
    lines.* exclude (product, is_first, browsed_before, time),
    not (is_first and firsts.time is not null) as is_repeat,
    if(is_repeat, lines.time, firsts.time) as time
from lines
left join firsts using (visitor, purchase)
order by visitor, purchase, time, source, position, product, revenue
