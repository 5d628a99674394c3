-- One row per purchased category and path, which is the last three changes of intent before an order.
with changes as (
    select *
    from steps
    qualify intent is distinct from lag(intent) over (partition by sequence order by step)
),
paths as (
    select list(intent order by step)[-3:] as path, any_value(category) as category
    from changes
    group by sequence
)
select category, path, count(*) as orders
from paths
group by category, path
order by category, orders desc, path
