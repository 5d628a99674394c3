-- One row per step of each sequence. Short sequences get dummy sessions in front; long ones keep their last.
with numbered as (
    select
        sequence, visitor, "order",
        -- Visitors' pseudonyms differ between workspaces, so they come last in deciding a sequence's row.
        row_number() over (order by until, max(start), min(start), count(*), sequence) - 1 as sequence_number
    from sequence_sessions
    group by sequence, visitor, "order", until
)
select
    numbered.*, steps.step::integer as step,
    real.session, real.after, real.until, real.partition_number, real.session_number
from numbered
cross join range(1, $steps + 1) as steps(step)
left join sequence_sessions as real on real.sequence = numbered.sequence and real.back = $steps + 1 - steps.step
order by sequence_number, steps.step
