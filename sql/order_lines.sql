-- One row per line of an order. An order with no id is named by its visitor and time.
with spellings as (
    -- Tents and TENTS are one category, under its commonest spelling.
    select category, first(category) over (partition by lower(category) order by count(*) desc, category) as spelling
    from lines
    group by category
)
select
    visitor,
    coalesce(order_id, visitor || '@' || epoch_ms(time) // 1000) as "order",
    time,
    item,
    item_name as name,
    variant,
    spelling as category,
    quantity,
    revenue,
    purchase
from lines
left join spellings using (category)
order by time, "order", visitor, revenue desc nulls last, item, variant, spelling, quantity
