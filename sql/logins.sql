-- One row per event that has no user id, with the visitor it belongs to.
with gaps as (
    select *, coalesce(time - lag(time) over device_history > to_microseconds($gap), true) as starts_visit
    from events
    window device_history as (partition by device order by time, logged_in, visitor, batch, line)
),
visits as (
    select
        *,
        sum(starts_visit::int) over (partition by device order by time) as visit,
        case when logged_in then visitor end as login
    from gaps
),
neighbours as (
    select
        *,
        last_value(login ignore nulls) over (one_visit rows unbounded preceding) as before_in_visit,
        first_value(login ignore nulls) over (one_visit rows between current row and unbounded following)
            as after_in_visit,
        last_value(login ignore nulls) over (all_visits rows unbounded preceding) as before,
        first_value(login ignore nulls) over (all_visits rows between current row and unbounded following) as after
    from visits
    window
        one_visit as (partition by device, visit order by time, logged_in, visitor, batch, line),
        all_visits as (partition by device order by time, logged_in, visitor, batch, line)
)
select
    batch, line, time, kind, page, channel, device,
    coalesce(
        login,
        before_in_visit,
        after_in_visit,
        -- A visit between two different people's logins could be either's, so it stays with the device.
        case when before is null or after is null or before = after then coalesce(before, after) end,
        device
    ) as visitor
from neighbours
where not logged_in
order by batch, line
