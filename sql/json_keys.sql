-- One row per top-level key that any line has.
select distinct unnest(try(json_keys(text))) as key
from lines
order by key
