"""Prefect flows: wiring only."""

import topictrail.tasks  # noqa: F401 - turns Prefect's analytics off before any flow imports it
from topictrail.flows import heap

heap.share_between_threads()
