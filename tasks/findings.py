"""The stage from labelled sessions to the tables behind the report's findings."""

from topictrail.prediction.datasets import FittedShop
from topictrail.settings import ShopSettings
from topictrail.shop.funnel import FUNNEL_TABLES, tabulate_funnel
from topictrail.shop.journeys import describe_journeys
from topictrail.shop.trends import find_trends
from topictrail.tasks.run import Run
from topictrail.workspace.summary import Calendar


def tabulate_findings(run: Run[ShopSettings], fitted: FittedShop) -> Calendar:
    names = ("session_intents", "sessions", "document_themes", "scores")
    (steps,), sessions, themes, scores = (run.tables[name] for name in names)
    funnel = run(tabulate_funnel, sessions, fitted.shop.as_of.date())
    trends = run(find_trends, fitted.shop, sessions, themes, fitted.intents, fitted.themes)
    journeys = run(describe_journeys, fitted.shop, steps, sessions, themes, scores, funnel, trends)
    run.add_tables([funnel], *FUNNEL_TABLES)
    run.add_tables([trends], "trends")
    run.add_tables([journeys], *(table.stem for table in journeys.path.glob("*.parquet")))
    return trends.record
