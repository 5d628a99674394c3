-- One row per pair of intents that follow one another in a sequence.
select
    intent, next_intent, sum(moves)::bigint as moves,
    sum(moves) / sum(sum(moves)) over (partition by intent) as probability
from category_flows
group by intent, next_intent
order by intent, sum(moves) desc, next_intent
