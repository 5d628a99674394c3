"""The main flow: a shop's logs become tracked intents, themes and scores."""

from pathlib import Path
from typing import Any

from topictrail.flows.forms import flow, form, form_changes
from topictrail.prediction.datasets import FittedShop
from topictrail.readers.paths import absolute
from topictrail.settings import ShopSettings
from topictrail.tasks.delivery import deliver
from topictrail.tasks.findings import tabulate_findings
from topictrail.tasks.ingest import ingest_events
from topictrail.tasks.intents import current_intents
from topictrail.tasks.prediction import predict
from topictrail.tasks.publish import publish_shop
from topictrail.tasks.run import running
from topictrail.tasks.sessions import prepare_shop
from topictrail.tasks.themes import session_themes
from topictrail.workspace.release import RunOutcome

Form: Any = form(ShopSettings)
AdvancedForm: Any = form(ShopSettings, advanced=True)


@flow
def track_intents(
    inputs: list[str],
    workspace: Path,
    settings: Form | None = None,
    refit: bool = False,
    force: bool = False,
    reset: list[str] | None = None,
    advanced: AdvancedForm | None = None,
) -> RunOutcome:
    """Turn a shop's logs into intents, themes and scores.

    Args:
        inputs: Files, folders, globs, s3:// prefixes or postgresql:// tables. Only what is new in them is read.
        workspace: The folder that holds this shop's state and results.
        settings: Settings to change, for this run and later ones. A blank field leaves its setting as it is.
        refit: Fit the models again now, and report what moved.
        force: Publish even if orders have vanished or far fewer rows than usual could be read.
        reset: The names of settings to take back to their defaults, such as ignore_url.
        advanced: The papers' switches, and other settings that few need.
    """
    with running(workspace, ShopSettings, form_changes(settings, advanced, reset), refit, inputs) as run:
        inputs = absolute(inputs)
        store = ingest_events(run, inputs, force)
        shop, snapshot = prepare_shop(run, store, force)
        intents = current_intents(run, shop, snapshot)
        themes = session_themes(run, shop, snapshot)
        fitted = FittedShop(shop, intents, themes)
        prediction = predict(run, store, fitted, snapshot)
        release = publish_shop(run, inputs, store, fitted, prediction, tabulate_findings(run, fitted))
        return deliver(run, release, inputs)
