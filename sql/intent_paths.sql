-- One row per frequent path: the last three changes of intent before an order, and the category most often bought.
-- Lift is how much likelier that category is after the path than among all orders.
with changes as (
    select *
    from steps
    qualify intent is distinct from lag(intent) over (partition by sequence order by step)
),
paths as (
    select list(intent order by step)[-3:] as path, any_value(category) as category
    from changes
    group by sequence
),
outcomes as (
    select
        path, category, count(*) as orders,
        sum(count(*)) over (partition by path)::bigint as sequences,
        orders / sequences as probability,
        probability / (sum(count(*)) over (partition by category) / sum(count(*)) over ()) as lift
    from paths
    group by path, category
)
select path, sequences, category, probability, lift
from outcomes
where sequences >= $least
qualify row_number() over (partition by path order by category is null, orders desc, category) = 1
order by sequences desc, path
