"""The stated limits on input. docs/your-data.md says what happens past each."""

LOG_LINE_BYTES = 64 * 1024
TABLE_LINE_BYTES = 8 * 1024**2
URL_BYTES = 8 * 1024
FIELD_BYTES = 1024
JSON_DEPTH = 32
UNREADABLE_ROWS = 500_000
WHOLE_FILE_BYTES = 512 * 1024**2
"""For a JSON array or a workbook, which cannot be read a block at a time."""
ACTIVITIES_IN_AN_EVENT = 64
EVENTS_IN_A_SESSION = 5000
DOCUMENT_BYTES = 2 * 1024**2
REQUEST_BYTES = 2 * 1024**2
EVENTS_IN_A_REQUEST = 5000
