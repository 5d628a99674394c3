-- One row per intent, with what it is worth. Orders count for the intent of their last step, visitors for their latest.
with ends as (
    select *, time > quantile_disc(time, 0.75) over () as is_recent
    from steps
    where is_last
),
sales as (
    select
        intent, count(*) as orders, round(sum(revenue), 2) as revenue,
        count(*) filter (is_recent) / nullif(sum(count(*) filter (is_recent)) over (), 0)
            - count(*) filter (not is_recent) / sum(count(*) filter (not is_recent)) over () as trend
    from ends
    group by intent
)
select intent, name, share, coalesce(orders, 0) as orders, revenue, trend, coalesce(visitors, 0) as visitors, conversion
from intents
left join sales using (intent)
left join audiences using (intent)
order by intent
