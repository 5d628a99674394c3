-- One row per request that had no cookie, with the cookie that it goes on to get, where that is unambiguous.
with firsts as (
    select visitor as cookie, pseudonym, time
    from new_cookies
    qualify row_number() over (partition by visitor order by time, pseudonym) = 1
),
timeline as (
    select visitor as pseudonym, time, null as cookie, batch, line from requests
    union all
    select pseudonym, time, cookie, null, null from firsts
),
turns as (
    select
        *,
        -- A turn is some requests with no cookie, and then the new cookies that follow them.
        cookie is null and lag(cookie) over in_order is not null as starts_turn
    from timeline
    window in_order as (partition by pseudonym order by time, cookie nulls first, batch, line)
),
numbered as (
    select
        *,
        sum(starts_turn::int) over (
            partition by pseudonym order by time, cookie nulls first, batch, line rows unbounded preceding
        ) as turn,
        count(cookie) over (
            partition by pseudonym order by time range between current row and to_microseconds($moments) following
        ) as cookies_soon
    from turns
)
select request.batch, request.line, any_value(later.cookie) as cookie
from (
    select *
    from numbered
    where cookie is null
    -- Several requests in a turn may be several people's, if more cookies are on their way.
    qualify cookies_soon = 1 or count(*) over (partition by pseudonym, turn) = 1
) as request
join numbered as later using (pseudonym, turn)
where later.cookie is not null and later.time <= request.time + to_microseconds($moments)
group by request.batch, request.line
having count(*) = 1
