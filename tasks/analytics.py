"""Keep Prefect from phoning home, without changing the process for good."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_OFF = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


@contextmanager
def analytics_off() -> Iterator[None]:
    """Turn Prefect's analytics off, here and in child processes, unless the user has set them."""
    added = {name: value for name, value in _OFF.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
