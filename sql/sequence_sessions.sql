-- One row per session of each order's sequence, counted back from the order. Visitors who never buy have none.
with spans as (
    select
        visitor, "order", time as until,
        visitor || '@' || epoch_ms(time) // 1000 || if(starts_with("order", visitor || '@'), '', '#' || "order")
            as sequence,
        lag(time) over (partition by visitor order by time, "order") as after
    from orders
)
select
    sequence, visitor, "order", after, until, session, start, partition_number, session_number,
    row_number() over (partition by sequence order by start desc) as back
from spans
join sessions using (visitor)
where start <= until
    -- The order's own session always counts. Another needs more after the last order than a reload of it.
    and ("end" >= until or after is null or last_browsed > after)
order by sequence, back
