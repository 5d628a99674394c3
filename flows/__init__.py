"""The two Prefect flows, their deployments, and Prefect's server."""

import topictrail.tasks  # noqa: F401 - imports Prefect quietly, before any flow does
