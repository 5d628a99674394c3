"""Fit one step of the Topic Tracking Model: sweeps, with the priors updated between them."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.threads import in_parallel, spans
from topictrail.models.ttm.blocks import Block, cut
from topictrail.models.ttm.hyperparameters import count_tables
from topictrail.models.ttm.sweeps import add_rows, move_prior, smoothed_rows, sweep_cvb0, sweep_gibbs, unassigned_tokens
from topictrail.models.vectors import padded, padded_rows, zero_rows

_ROWS_AT_ONCE = 1024
_BOOSTED_SWEEPS = 6
"""Over-relaxation halves the early sweeps. Kept up at full strength, it would oscillate for ever."""
_UPDATE_EVERY = {"cvb0": 3, "gibbs": 10}


class SufficientStatistics(NamedTuple):
    """What the persistence updates need to know of the current assignments."""

    session_tables: np.ndarray
    session_sizes: np.ndarray
    topic_tables: np.ndarray
    topic_sizes: np.ndarray


class Priors(Protocol):
    """Dirichlet priors, each a centre times a strength. A centre of one row serves every row."""

    mix_centre: np.ndarray  # (sessions, topics)
    profile_centre: np.ndarray  # (activities, topics)
    alpha: np.ndarray  # one a row of mix_centre
    beta: np.ndarray  # one a topic

    def update(self, statistics: SufficientStatistics) -> None: ...


@dataclass(frozen=True)
class FitOptions:
    method: str
    max_iter: int
    tol: float
    state_bytes: int
    n_jobs: int | None
    after_sweep: Callable[[int], None] = lambda done: None


class StepFit:
    """The assignments of one step's tokens, and the counts that they add up to."""

    def __init__(self, counts: csr_array, priors: Priors, options: FitOptions, random: np.random.Generator) -> None:
        self.priors, self.options, self.random = priors, options, random
        self.topics = len(priors.beta)
        self.sizes = counts.sum(axis=1).astype(np.float64)
        self.diagonals, self.columns = cut(counts, options.n_jobs)
        self.state = self._empty_state(counts.nnz)
        shared = len(priors.profile_centre) == 1
        self._centre = padded_rows(priors.profile_centre if shared else priors.profile_centre[self.columns])
        self.mixes = zero_rows(counts.shape[0], self.topics)
        self.profiles = zero_rows(len(self.columns), self.topics)
        self.totals = np.zeros((1, padded(self.topics)))
        self._mix_prior = self._profile_prior = self._beta = zero_rows(1, self.topics)
        self._apply_priors()
        self.sweeps = 0

    def run(self, hint: np.ndarray) -> bool:
        """Sweep until the fit settles, and say whether it did. The first sweep also sees `hint` as counts."""
        options, history = self.options, []
        every = _UPDATE_EVERY[options.method]
        hint = np.ascontiguousarray(hint, np.float32)
        self._add_hint(hint, 1)
        while self.sweeps < options.max_iter:
            history.append(self.sweep())
            if self.sweeps == 1:
                self._add_hint(hint, -1)
            if self.sweeps % every == 0:
                self.priors.update(self._statistics())
                self._apply_priors()
            options.after_sweep(self.sweeps)
            # Compared across one update of the priors, which moves the figure by itself.
            if self.sweeps > every + 1 and abs(history[-1] - history[-1 - every]) < options.tol * every:
                return True
        return False

    def sweep(self) -> float:
        """Visit every token once. Returns the mean log probability of a token, given all the others."""
        tallies, all_seeds = [], self.random.integers(2**63, size=(len(self.state), len(self.state))).tolist()
        # Each block has its own copy of the totals, too far from the next for a core to prefetch both.
        width = self.totals.shape[1]
        copies = zero_rows(len(self.state), width + 1024)[:, None, :width]
        for blocks, states, seeds in zip(self.diagonals, self.state, all_seeds, strict=True):
            copies[:] = before = self.totals.astype(np.float32)
            jobs = zip(blocks, states, seeds, copies, strict=True)
            tallies += in_parallel(lambda job: self._sweep_block(*job), jobs, self.options.n_jobs)
            self.totals += (copies - before).sum(axis=0)
        self.sweeps += 1
        log_likelihood, sampled = np.sum(tallies, axis=0)
        return float(log_likelihood / max(sampled, 1) - self._log_others)

    def mix_estimates(self) -> np.ndarray:
        """Equation 8: (sessions, topics)."""
        smoothed = np.maximum(self.mixes, self._mix_prior)[:, : self.topics]
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    def profile_estimates(self, activities: int) -> np.ndarray:
        """Equation 9: (activities, topics)."""
        smoothed = np.empty((activities, self.topics), np.float32)
        centre = np.ascontiguousarray(self.priors.profile_centre, np.float32)
        places = np.full(activities, -1)
        places[self.columns] = np.arange(len(self.columns))
        sums = self._by_rows(
            lambda rows: smoothed_rows(self.profiles, places[rows], _of(centre, rows), self._beta, smoothed[rows]),
            activities,
        )
        totals = np.sum(sums, axis=0).astype(np.float32)
        self._by_rows(lambda rows: np.divide(smoothed[rows], totals, out=smoothed[rows]), activities)
        return smoothed

    def topic_sizes(self) -> np.ndarray:
        return np.maximum(self.totals - self._beta, 0)[0, : self.topics]

    def _sweep_block(self, block: Block, state: np.ndarray, seed: int, totals: np.ndarray) -> tuple[float, float]:
        if self.options.method == "gibbs":
            return sweep_gibbs(state, self.mixes, self.profiles, totals, seed)
        # The last sweep lands on the conditional instead of overshooting it.
        boost = min(1.0, _BOOSTED_SWEEPS / self.sweeps) if 0 < self.sweeps < self.options.max_iter - 1 else 0.0
        return sweep_cvb0(block, state, self.mixes, self.profiles, totals, boost)

    def _empty_state(self, pairs: int) -> list[list[np.ndarray]]:
        if self.options.method == "gibbs":
            return [in_parallel(unassigned_tokens, row, self.options.n_jobs) for row in self.diagonals]
        shape = (pairs, padded(self.topics))
        if 2 * shape[0] * shape[1] <= self.options.state_bytes:
            shares = np.zeros(shape, np.uint16)
        else:
            with tempfile.TemporaryFile() as spill:
                shares = np.asarray(np.memmap(spill, np.uint16, "w+", shape=shape))
        parts = iter(np.split(shares, np.cumsum([len(block.counts) for row in self.diagonals for block in row])))
        return [[next(parts) for _ in row] for row in self.diagonals]

    def _by_rows(self, work: Callable[[slice], Any], rows: int) -> list[Any]:
        return in_parallel(work, spans(rows, 4 * _ROWS_AT_ONCE), self.options.n_jobs)

    def _add_hint(self, hint: np.ndarray, sign: int) -> None:
        sums = self._by_rows(lambda at: add_rows(self.profiles[at], hint, self.columns[at], sign), len(self.columns))
        self.totals[0, : self.topics] += np.sum(sums, axis=0)

    def _apply_priors(self) -> None:
        beta = padded_rows(self.priors.beta[None])
        mix_prior = padded_rows(self.priors.mix_centre * self.priors.alpha[:, None].astype(np.float32))
        profile_prior = self._centre * beta

        def move(smoothed: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
            self._by_rows(lambda rows: move_prior(smoothed[rows], _of(old, rows), _of(new, rows)), len(smoothed))

        move(self.mixes, self._mix_prior, mix_prior)
        move(self.profiles, self._profile_prior, profile_prior)
        self.totals += beta - self._beta
        self._log_others = np.average(np.log(np.maximum(self.sizes - 1, 0) + self.priors.alpha), weights=self.sizes)
        self._mix_prior, self._profile_prior, self._beta = mix_prior, profile_prior, beta

    def _statistics(self) -> SufficientStatistics:
        def tables(job: tuple[np.ndarray, np.ndarray, slice]) -> tuple[np.ndarray, np.ndarray]:
            smoothed, priors, rows = job
            return count_tables(smoothed[rows], _of(priors, rows))

        of_mixes, of_profiles = (
            [(smoothed, priors, rows) for rows in spans(len(smoothed), _ROWS_AT_ONCE)]
            for smoothed, priors in ((self.mixes, self._mix_prior), (self.profiles, self._profile_prior))
        )
        by_row, by_column = zip(*in_parallel(tables, of_mixes + of_profiles, self.options.n_jobs), strict=True)
        by_topic = np.sum(by_column[len(of_mixes) :], axis=0)[: self.topics]
        return SufficientStatistics(np.concatenate(by_row[: len(of_mixes)]), self.sizes, by_topic, self.topic_sizes())


def _of(priors: np.ndarray, rows: slice) -> np.ndarray:
    """A single row serves every row."""
    return priors if len(priors) == 1 else priors[rows]
