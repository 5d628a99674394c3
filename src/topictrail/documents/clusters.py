"""The life of a collection's themes: which documents each has, and how themes begin, continue and end."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from topictrail.documents.births import find_subjects, independent_groups
from topictrail.documents.prototypes import Sample, leading
from topictrail.documents.spaces import Features, Space
from topictrail.models.ita.model import MOST_TOPICS
from topictrail.topics.matching import continued
from topictrail.workspace.records import Record

Origin = Literal["fit", "birth", "user"]
MOST_CLUSTERS = 400
_SPLIT_STARTS = 6
_TOPICS_IN_A_CLUSTER = 8
"""A large subject may lead several topics."""
_BETTER = 1.005
"""An update moves documents between standing themes only if they then fit this much better."""
_SAME_MEANING = 0.6
"""A theme is still itself while a tenth of its first documents fit it this well, as a share of its median."""


class Cluster(Record):
    """The documents nearest one prototype. A theme is one cluster, until a user merges it with another."""

    id: int
    theme: int
    origin: Origin = "fit"
    """A fit replaces its own clusters. Those of a new subject or of a user's correction are held."""
    founded: int = 0
    """How many rows had been stored when it got its id."""
    floor: float = 0
    peak: float = 0
    """The greatest weight of documents that it has had."""


@dataclass
class Clustering:
    """Clusters, and their members in a sample of the documents."""

    sample: Sample
    rows: np.ndarray
    """The stored row of each sampled document."""
    clusters: list[Cluster]
    members: np.ndarray
    next_id: int

    def keep(self, is_kept: np.ndarray) -> None:
        self.clusters = [cluster for cluster, kept in zip(self.clusters, is_kept, strict=True) if kept]
        self.members = self.members[:, is_kept]

    def add(self, members: np.ndarray, origin: Origin) -> list[int]:
        """Make clusters of some groups, which take their documents from the others. Returns their ids."""
        members = members[:, : MOST_CLUSTERS - len(self.clusters)]
        added = [self._founded(origin) for _ in members.T]
        self.clusters += added
        self.members = np.hstack([self.members & ~members.any(axis=1, keepdims=True), members])
        return [cluster.id for cluster in added]

    def add_subjects(self, periods: list[np.ndarray], seed: int) -> list[int]:
        return self.add(find_subjects(self.sample, self.sample.groups(self.members), periods, seed), "birth")

    def settle(self) -> None:
        self.members = self.sample.settle(self.members)

    def refit(self, space: Space, features: Features, count: int) -> None:
        """Start `count` clusters from the analysis, beside those that are held. Any that continue one keep its id."""
        held, members = self._held, self._restarted(space, features, count)
        earlier = [cluster for cluster in self.clusters if cluster.origin == "fit"]
        successors = continued(self.members[:, ~held].T * 1.0, members[:, held.sum() :].T * 1.0)
        self.keep(held)
        fresh = range(members.shape[1] - len(self.clusters))
        self.clusters += [earlier[successors[at]] if at in successors else self._founded("fit") for at in fresh]
        self.members = members

    def follow(self, space: Space, features: Features) -> None:
        """Take the clusters of the updated analysis, if they are the same themes and fit their documents better."""
        held = self._held
        members = self._restarted(space, features, int((~held).sum()))
        successors = continued(self.members.T * 1.0, members.T * 1.0)
        if len(successors) == len(held) and self._fit(members) > _BETTER * self._fit(self.members):
            self.members = members[:, sorted(successors, key=successors.__getitem__)]

    def renumber_changed(self, earlier: dict[int, np.ndarray]) -> None:
        """Give a new id to each cluster that has moved far from the first of its `earlier` members."""
        groups = self.sample.groups(self.members)
        for at, cluster in enumerate(self.clusters):
            cosines = groups.cosines[earlier.get(cluster.id, False) & (self.rows < cluster.founded), at]
            chance = groups.chance[at]
            if len(cosines) and np.quantile(cosines, 0.9) - chance < _SAME_MEANING * (groups.medians[at] - chance):
                is_merged = [each.theme for each in self.clusters].count(cluster.theme) > 1
                self.clusters[at] = cluster if is_merged else self._founded(cluster.origin)

    def halves(self, at: int, seed: int) -> np.ndarray:
        """Return the members of the two most distinct parts of a cluster."""
        rows = np.flatnonzero(self.members[:, at])
        halves = np.zeros((len(self.rows), 2), bool)
        own = self.sample.only(rows)
        # The parts' difference may rank behind a few near copies, so the best of several starts is taken.
        starts = independent_groups(own, np.arange(len(rows)), min(_SPLIT_STARTS, len(rows)), seed).T
        tries = [own.settle(np.column_stack([start, ~start])) for start in starts if 0 < start.sum() < len(rows)]
        halves[rows] = max(tries, key=lambda members: own.groups(members).cosines[members].sum(), default=False)
        return halves

    @property
    def _held(self) -> np.ndarray:
        return np.array([cluster.origin != "fit" for cluster in self.clusters], bool)

    def _founded(self, origin: Origin) -> Cluster:
        self.next_id += 1
        return Cluster(id=self.next_id - 1, theme=self.next_id - 1, origin=origin, founded=int(self.rows.max()) + 1)

    def _restarted(self, space: Space, features: Features, count: int) -> np.ndarray:
        """Return the members of the held clusters, then of `count` that start from topics of the other documents."""
        held = self.members[:, self._held]
        is_held, topics, starts = held.sum(axis=1) > 0, count, held[:, :0]
        while starts.shape[1] < count and topics <= min(count + _TOPICS_IN_A_CLUSTER * held.shape[1], MOST_TOPICS):
            scores = space.scores(features, topics)
            energy = np.maximum(scores, 0) ** 2
            is_free = energy[is_held].sum(axis=0) < energy.sum(axis=0) / 2
            starts = leading(scores)[:, np.flatnonzero(is_free)[:count]] & ~is_held[:, None]
            topics += count - starts.shape[1]
        members = np.hstack([held, starts[:, starts.any(axis=0)]])
        # About their mean, k subjects have only k - 1 directions, and the documents of one may lead none.
        rest = members.sum(axis=1, keepdims=True) == 0
        is_short = members.shape[1] < held.shape[1] + count and rest.any()
        return self.sample.settle(np.hstack([members, rest]) if is_short else members)

    def _fit(self, members: np.ndarray) -> float:
        return float(self.sample.weights @ self.sample.groups(members).cosines.max(axis=1))
