"""Shoppers' intents, purchase predictions and themes, from a shop's logs and documents."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from topictrail.api.releases import open_release
    from topictrail.api.scores import score_events
    from topictrail.api.tracking import track_intents, track_themes
    from topictrail.errors import InputError
    from topictrail.models.ita.model import IndependentTopicAnalysis
    from topictrail.models.ttm.model import TopicTrackingModel

__all__ = [
    "IndependentTopicAnalysis",
    "InputError",
    "TopicTrackingModel",
    "open_release",
    "score_events",
    "track_intents",
    "track_themes",
]

# Loaded on first use, so that `--help` waits for neither numba nor scikit-learn.
_HOMES = {
    "IndependentTopicAnalysis": "models.ita.model",
    "InputError": "errors",
    "TopicTrackingModel": "models.ttm.model",
    "open_release": "api.releases",
    "score_events": "api.scores",
    "track_intents": "api.tracking",
    "track_themes": "api.tracking",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'topictrail' has no attribute {name!r}")
    return getattr(import_module(f"topictrail.{_HOMES[name]}"), name)
