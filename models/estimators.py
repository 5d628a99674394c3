"""The two models as scikit-learn estimators. The flows use the plain ones, since importing it takes a second."""

import warnings
from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from topictrail.models.independent_topics import IndependentTopics
from topictrail.models.topic_tracking import TopicTracker


class _OfCounts(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def _check_fitted(self) -> None:
        check_is_fitted(self)


class TopicTrackingModel(_OfCounts, TopicTracker):
    __doc__ = TopicTracker.__doc__

    def _on_unsettled(self, sweeps: int) -> None:
        message = f"A step was still improving after {sweeps} sweeps. Raise max_iter or tol."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)


class IndependentTopicAnalysis(TransformerMixin, _OfCounts, IndependentTopics):
    __doc__ = IndependentTopics.__doc__
