"""The stages of the flows: which tasks each runs, and whether its model stands."""

from topictrail.tasks.analytics import analytics_off

with analytics_off():
    import prefect  # noqa: F401 - its first import would send an event
