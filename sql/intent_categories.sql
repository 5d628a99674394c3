-- One row per intent and category: what sequences that end in the intent go on to buy (the paper's Table 2).
select
    intent, category, count(*) as orders,
    count(*) / sum(count(*)) over (partition by intent) as probability,
    probability / (sum(count(*)) over (partition by category) / sum(count(*)) over ()) as lift
from steps
where is_last and category is not null
group by intent, category
order by intent, orders desc, category
