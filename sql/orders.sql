-- One row per order. Its category is that of its dearest line.
select
    visitor,
    "order",
    time,
    first(category order by round(revenue, 6) desc nulls last, category) filter (category is not null) as category,
    round(sum(revenue), 6) as revenue,
    count(*) as items
from order_lines
group by visitor, purchase, "order", time
order by time, "order", visitor
