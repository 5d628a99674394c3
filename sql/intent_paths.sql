-- One row per frequent path, with the category most often bought.
-- Lift is how much likelier that category is after the path than among all orders.
with outcomes as (
    select
        *,
        sum(orders) over (partition by path)::bigint as sequences,
        orders / sequences as probability,
        probability / (sum(orders) over (partition by category) / sum(orders) over ()) as lift
    from category_paths
)
select path, sequences, category, probability, lift
from outcomes
where sequences >= $least
qualify row_number() over (partition by path order by category is null, orders desc, category) = 1
order by sequences desc, path
