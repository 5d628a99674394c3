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
    window same_line as (partition by visitor, purchase, product, revenue)
    -- A line counts as it was first reported, and under an order id only once.
    qualify time = min(time) over same_line
        and (order_id is null or row_number() over (same_line order by time, category, item) = 1)
),
whole as (
    select
        visitor,
        purchase,
        any_value(order_id) as order_id,
        min(time) as time,
        min(evidence_before) as evidence_before,
        list_sort(list(product || ' ' || coalesce(revenue, 0))) as content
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
            and evidence_before = lag(evidence_before) over history
            and time - lag(time) over history <= to_microseconds($gap),
            false
        )
        -- The same id and content from another visitor is the confirmation page, opened on another device.
        and (order_id is null or row_number() over (partition by order_id, content order by time, visitor) = 1)
)
select firsts.visitor, firsts.purchase, firsts.order_id, firsts.time, lines.item, lines.category, lines.revenue
from firsts
join lines using (visitor, purchase)
order by all
