"""Fit one step of the Topic Tracking Model: sweeps, with the priors updated between them."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from topictrail.models.blocks import Block, cut
from topictrail.models.compiling import in_parallel, spans
from topictrail.models.lanes import padded, padded_rows, zero_rows
from topictrail.models.persistence import count_tables
from topictrail.models.sweeps import sweep_cvb0, sweep_gibbs, unassigned_tokens

_ROWS_AT_ONCE = 1024
_BOOSTED_SWEEPS = 6
"""Over-relaxation halves the early sweeps. Kept up at full strength, it would oscillate for ever."""
_UPDATE_EVERY = {"cvb0": 3, "gibbs": 10}


class Evidence(NamedTuple):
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

    def update(self, evidence: Evidence) -> None: ...


@dataclass(frozen=True)
class Schedule:
    method: str
    max_iter: int
    tol: float
    state_bytes: int
    n_jobs: int | None
    after_sweep: Callable[[int], None] = lambda done: None


class StepFit:
    """The assignments of one step's tokens, and the counts that they add up to."""

    def __init__(self, counts: csr_array, priors: Priors, schedule: Schedule, random: np.random.Generator) -> None:
        self.priors, self.schedule, self.random = priors, schedule, random
        self.topics = len(priors.beta)
        self.sizes = counts.sum(axis=1).astype(np.float64)
        self.diagonals, self.columns = cut(counts, schedule.n_jobs)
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
        schedule, history = self.schedule, []
        every = _UPDATE_EVERY[schedule.method]
        hint = padded_rows(hint[self.columns])
        self._add_to_profiles(hint)
        while self.sweeps < schedule.max_iter:
            history.append(self.sweep())
            if self.sweeps == 1:
                self._add_to_profiles(-hint)
            if self.sweeps % every == 0:
                self.priors.update(self._evidence())
                self._apply_priors()
            schedule.after_sweep(self.sweeps)
            # Compared across one update of the priors, which moves the figure by itself.
            if self.sweeps > every + 1 and abs(history[-1] - history[-1 - every]) < schedule.tol * every:
                return True
        return False

    def sweep(self) -> float:
        """Visit every token once. Returns the mean log probability of a token, given all the others."""
        tallies, all_seeds = [], self.random.integers(2**63, size=(len(self.state), len(self.state))).tolist()
        for blocks, states, seeds in zip(self.diagonals, self.state, all_seeds, strict=True):
            before = self.totals.astype(np.float32)
            jobs = [(*job, before.copy()) for job in zip(blocks, states, seeds, strict=True)]
            tallies += in_parallel(lambda job: self._sweep_block(*job), jobs, self.schedule.n_jobs)
            self.totals += sum(job[-1] - before for job in jobs)
        self.sweeps += 1
        log_likelihood, sampled = np.sum(tallies, axis=0)
        others = np.maximum(self.sizes - 1, 0) + self.priors.alpha
        return float(log_likelihood / max(sampled, 1) - np.average(np.log(others), weights=self.sizes))

    def mix_estimates(self) -> np.ndarray:
        """Equation 8: (sessions, topics)."""
        smoothed = np.maximum(self.mixes, self._mix_prior)[:, : self.topics]
        return smoothed / smoothed.sum(axis=1, keepdims=True)

    def profile_estimates(self, activities: int) -> np.ndarray:
        """Equation 9: (activities, topics)."""
        smoothed = np.empty((activities, self.topics), np.float32)
        smoothed[:] = self.priors.profile_centre * self.priors.beta.astype(np.float32)
        smoothed[self.columns] = np.maximum(self.profiles, self._profile_prior)[:, : self.topics]
        smoothed /= smoothed.sum(axis=0, dtype=np.float64).astype(np.float32)
        return smoothed

    def topic_sizes(self) -> np.ndarray:
        return np.maximum(self.totals - self._beta, 0)[0, : self.topics]

    def _sweep_block(self, block: Block, state: np.ndarray, seed: int, totals: np.ndarray) -> tuple[float, float]:
        if self.schedule.method == "gibbs":
            return sweep_gibbs(state, self.mixes, self.profiles, totals, seed)
        # The last sweep lands on the conditional instead of overshooting it.
        boost = min(1.0, _BOOSTED_SWEEPS / self.sweeps) if 0 < self.sweeps < self.schedule.max_iter - 1 else 0.0
        return sweep_cvb0(block, state, self.mixes, self.profiles, totals, boost)

    def _empty_state(self, pairs: int) -> list[list[np.ndarray]]:
        if self.schedule.method == "gibbs":
            return [in_parallel(unassigned_tokens, row, self.schedule.n_jobs) for row in self.diagonals]
        shape = (pairs, padded(self.topics))
        if 2 * shape[0] * shape[1] <= self.schedule.state_bytes:
            shares = np.zeros(shape, np.uint16)
        else:
            with tempfile.TemporaryFile() as spill:
                shares = np.asarray(np.memmap(spill, np.uint16, "w+", shape=shape))
        parts = iter(np.split(shares, np.cumsum([len(block.counts) for row in self.diagonals for block in row])))
        return [[next(parts) for _ in row] for row in self.diagonals]

    def _add_to_profiles(self, counts: np.ndarray) -> None:
        self.profiles += counts
        self.totals += counts.sum(axis=0, dtype=np.float64)

    def _apply_priors(self) -> None:
        beta = padded_rows(self.priors.beta[None])
        mix_prior = padded_rows(self.priors.mix_centre * self.priors.alpha[:, None].astype(np.float32))
        self.mixes += mix_prior - self._mix_prior
        self.profiles += self._centre * (beta - self._beta)
        self.totals += beta - self._beta
        self._mix_prior, self._profile_prior, self._beta = mix_prior, self._centre * beta, beta

    def _evidence(self) -> Evidence:
        def tables(job: tuple[np.ndarray, np.ndarray, slice]) -> tuple[np.ndarray, np.ndarray]:
            smoothed, priors, rows = job
            return count_tables(smoothed[rows], priors if len(priors) == 1 else priors[rows])

        of_mixes, of_profiles = (
            [(smoothed, priors, rows) for rows in spans(len(smoothed), _ROWS_AT_ONCE)]
            for smoothed, priors in ((self.mixes, self._mix_prior), (self.profiles, self._profile_prior))
        )
        by_row, by_column = zip(*in_parallel(tables, of_mixes + of_profiles, self.schedule.n_jobs), strict=True)
        by_topic = np.sum(by_column[len(of_mixes) :], axis=0)[: self.topics]
        return Evidence(np.concatenate(by_row[: len(of_mixes)]), self.sizes, by_topic, self.topic_sizes())
