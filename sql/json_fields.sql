-- One row per line, in order: the text at each JSON pointer, or null for a line that is not JSON.
select try(json_extract_string(text, $pointers)) as fields
from lines
