-- One row per intent, with what its sessions bring in. Visitors count for their latest intent.
select
    intent, intents.name, share, coalesce(orders, 0)::bigint as orders, revenue, after - before as trend,
    coalesce(visitors, 0) as visitors, conversion, conversion_low, conversion_high, coalesce(sessions, 0) as sessions
from intents
left join sales using (intent)
left join audiences using (intent)
left join trends on id = intent
order by intent
