-- One row per pair of intents that follow one another in a sequence.
with moves as (
    select intent, lead(intent) over (partition by sequence order by step) as next_intent
    from steps
)
select intent, next_intent, count(*) as moves, count(*) / sum(count(*)) over (partition by intent) as probability
from moves
where next_intent is not null
group by intent, next_intent
order by intent, moves desc, next_intent
