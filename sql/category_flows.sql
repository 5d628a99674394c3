-- One row per purchased category and pair of intents that follow one another in a sequence.
with moves as (
    select category, intent, lead(intent) over (partition by sequence order by step) as next_intent
    from steps
)
select category, intent, next_intent, count(*) as moves
from moves
where next_intent is not null
group by category, intent, next_intent
order by category, intent, next_intent
