-- One row per order. Where an orders file describes a purchase, its lines replace those of the events.
with lines as (
    select visitor, purchase, order_id, time, category, revenue
    from filed
    where purchase is not null
    union all
    select visitor, purchase, order_id, time, category, revenue
    from purchases
    anti join filed using (visitor, purchase)
),
-- Tents and TENTS are one category, under its commonest spelling.
spellings as (
    select category, first(category) over (partition by lower(category) order by count(*) desc, category) as spelling
    from lines
    group by category
)
select
    visitor,
    coalesce(any_value(order_id), visitor || '@' || epoch_ms(min(time)) // 1000) as "order",
    min(time) as time,
    first(spelling order by revenue desc nulls last, spelling) filter (spelling is not null) as category,
    round(sum(revenue), 6) as revenue,
    count(*) as items
from lines
left join spellings using (category)
group by visitor, purchase
order by time, "order", visitor
