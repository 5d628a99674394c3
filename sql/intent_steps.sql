-- One row per step and intent, for each purchased category and (with a null category) for all buyers.
select
    category, step, intent, count(*) as sequences,
    count(*) / sum(count(*)) over (partition by grouping(category), category, step) as share
from steps
group by grouping sets ((step, intent), (category, step, intent))
having grouping(category) = 1 or category is not null
order by category nulls first, step, intent
