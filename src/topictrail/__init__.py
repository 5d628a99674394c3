"""Shoppers' intents, purchase predictions and themes, from a shop's logs and documents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from topictrail.errors import InputError
    from topictrail.models.estimators import IndependentTopicAnalysis, TopicTrackingModel
    from topictrail.notebook import open_release
    from topictrail.scoring import score_events

__all__ = ["IndependentTopicAnalysis", "InputError", "TopicTrackingModel", "open_release", "score_events"]

# Loaded on first use, so that `--help` waits for neither numba nor scikit-learn.
_HOMES = {
    "IndependentTopicAnalysis": "models.estimators",
    "InputError": "errors",
    "TopicTrackingModel": "models.estimators",
    "open_release": "notebook",
    "score_events": "scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'topictrail' has no attribute {name!r}")
    return getattr(import_module(f"topictrail.{_HOMES[name]}"), name)
