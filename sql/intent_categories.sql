-- One row per intent and category: what sessions with the intent buy (the paper's Table 2).
select
    intent, category, count(*) as orders,
    count(*) / sum(count(*)) over (partition by intent) as probability,
    probability / (sum(count(*)) over (partition by category) / sum(count(*)) over ()) as lift
from orders
where intent is not null and category is not null
group by intent, category
order by intent, orders desc, category
