"""The Topic Tracking Model (Iwata et al., 2009), as Uetsuji et al. (2015) apply it to access logs."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from rich.console import Console
from rich.progress import Progress
from scipy.sparse import csr_array, issparse, vstack
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from topictrail.models.estimator import TopicModel, as_counts
from topictrail.models.sparse import non_empty
from topictrail.models.ttm.inference import infer_mixes, log_probability, split_tokens
from topictrail.models.ttm.priors import MIX_FLOOR, PROFILE_FLOOR, SharedPriors, TrackedPriors
from topictrail.models.ttm.seeding import seed_sessions
from topictrail.models.ttm.step import FitOptions, StepFit

MOST_TOPICS = 4096
_SWEEPS = {"cvb0": 100, "gibbs": 200}
_TOLERANCE = {"cvb0": 2e-3, "gibbs": 0.0}
_POOLED_PAIRS = 2_000_000
"""The fit over all sessions only has to find the topics, so it takes a sample of this size."""
_LEAST_BETA = 2000.0
"""In tokens. An early step may hold one session, which must not overwrite a topic."""


@dataclass(eq=False, repr=False)
class TopicTrackingModel(TopicModel):
    """Topics whose activities drift from step to step, and each sequence's mix of them.

    Parameters
    ----------
    n_topics : int
        K, up to 4,096.
    method : {"cvb0", "gibbs"}
        Expected counts over distinct (session, activity) pairs, or the paper's sampler (whole counts only).
    max_iter : int, optional
        Most sweeps a step: by default 100 for CVB0 and 200 for Gibbs.
    tol : float, optional
        Stop when a sweep gains less than this, in log probability a token. 0 runs every sweep.
        By default 0.002 for CVB0 and 0 for Gibbs.
    n_jobs : int, optional
        Threads; all cores by default. The result does not depend on it.
    random_state : int, optional
    state_mb : int
        CVB0 keeps two bytes for each pair and topic. Past this many megabytes they go to a temporary file.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    components_ : (steps, topics, activities)
        The paper's theta. Each row is a distribution.
    pooled_components_ : (topics, activities)
        The topics of all sessions taken together, from which the steps start.
    shares_ : (topics,)
        The mix expected of a session about which nothing is known.
    mixes_ : (sequences, topics)
        The paper's phi at the last step. Zero for a sequence that has had only dummy sessions.
    alpha_ : (steps, 2)
        The shared persistence of mixes, in a sequence's first session and in its later ones.
    beta_ : (steps, topics)
        The persistence of topics.
    n_iter_ : (steps,)
        Sweeps run.
    """

    saved_as = "TopicTrackingModel"
    n_topics: int = 50
    method: str = "cvb0"
    max_iter: int | None = None
    tol: float | None = None
    n_jobs: int | None = None
    random_state: int | None = None
    state_mb: int = 1024
    verbose: bool = False

    def fit(
        self,
        X: Any,
        y: None = None,
        *,
        start: np.ndarray | None = None,
        sessions: Any = None,
        on_progress: Callable[[float], None] | None = None,
    ) -> Self:
        """Fit a list of (sequences, activities) count matrices, in which an empty row is a dummy session.

        The steps start from LDA over all of their sessions, or over the (sessions, activities) counts in `sessions`.
        That starts from `start`, an earlier fit's `pooled_components_`. `on_progress` is called after each sweep with
        the fraction done. One matrix is one step, and is fitted as LDA.
        """
        matrices = self._checked_steps(X, is_first=True)
        if sessions is not None and len(matrices) == 1:
            raise ValueError("sessions is for a fit of several steps. One step is fitted on its own sessions.")
        pooled = None if sessions is None else as_counts(sessions, matrices[0].shape[1])
        stages = len(matrices) + (len(matrices) > 1)
        with self._progress(stages, on_progress) as stage_options:
            self._fit_pooled(matrices, pooled, start, next(stage_options))
            if len(matrices) > 1:
                self.components_ = np.empty((len(matrices), *self.pooled_components_.shape), np.float32)
                profiles = self.pooled_components_.T
                for number, counts in enumerate(matrices):
                    profiles = self._fit_step(counts, profiles, next(stage_options))
                    self.components_[number] = profiles.T
        return self

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Fit one more step of the same sequences. New sequences and activities may follow the old ones."""
        if not hasattr(self, "components_"):
            return self.fit([X])
        counts = self._checked(X, may_grow=True)
        rows, columns = counts.shape[0] - len(self.mixes_), counts.shape[1] - self.n_features_in_
        if rows < 0:
            raise ValueError(f"A step needs at least {len(self.mixes_)} rows.")
        self.mixes_: np.ndarray = np.pad(self.mixes_, ((0, rows), (0, 0)))
        self.components_ = np.pad(self.components_, ((0, 0), (0, 0), (0, columns)))
        pooled = np.pad(self.pooled_components_, ((0, 0), (0, columns)), constant_values=1 / counts.shape[1])
        self.pooled_components_: np.ndarray = pooled / pooled.sum(axis=1, keepdims=True)
        self.n_features_in_ = counts.shape[1]
        with self._progress(1, None) as stage_options:
            profiles = self._fit_step(counts, self.components_[-1].T, next(stage_options))
        self.components_ = np.concatenate([self.components_, profiles.T[None]])
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The mixes of any sequences, seen or not: (steps, sequences, topics). A dummy keeps the mix before it.

        One matrix, rather than a list, is taken as the first step, and gives (sequences, topics).
        """
        mixes = np.stack(list(self.track(X)))
        return mixes if _is_steps(X) else mixes[0]

    def score(self, X: Any, y: None = None) -> float:
        """The mean log probability of a token: half of each session's tokens predicted from the other half."""
        check_is_fitted(self)
        shown, hidden = zip(*(split_tokens(step, 0) for step in self._checked_steps(X)), strict=True)
        total = sum(map(log_probability, hidden, self.track(shown), self.components_, strict=True))
        return total / max(float(sum(step.sum() for step in hidden)), 1)

    def track(self, X: Any) -> Iterator[np.ndarray]:
        """`transform`, a step at a time."""
        check_is_fitted(self)
        matrices = self._checked_steps(X)
        if len(matrices) > len(self.components_) or matrices[0].shape[1] != self.n_features_in_:
            raise ValueError(f"The model has {len(self.components_)} steps of {self.n_features_in_} activities.")
        mixes = np.zeros((matrices[0].shape[0], self.n_topics), np.float32)
        for counts, components, alpha in zip(matrices, self.components_, self.alpha_, strict=False):
            real = non_empty(counts)
            centres, returning = self._mix_centres(mixes[real])
            priors = centres * alpha[returning.astype(np.intp), None]
            mixes[real] = infer_mixes(counts[real], components.T, priors, self.n_jobs)
            yield np.where(mixes.any(axis=1, keepdims=True), mixes, self.shares_)

    def _checked_steps(self, X: Any, is_first: bool = False) -> list[csr_array]:
        first, *later = X if _is_steps(X) else [X]
        matrices = [self._checked(first, is_first), *map(as_counts, later)]
        if len(shapes := {matrix.shape for matrix in matrices}) > 1:
            raise ValueError(f"Every step must have the same shape, but these have {sorted(shapes)}.")
        return matrices

    def _fit_pooled(
        self, steps: list[csr_array], counts: csr_array | None, start: np.ndarray | None, options: FitOptions
    ) -> None:
        """LDA over all sessions. Early steps are nearly empty, and from a flat start they waste topics."""
        random = np.random.default_rng(self.random_state)
        if counts is None:
            counts = steps[0] if len(steps) == 1 else vstack(steps, format="csr")
        real, activities = non_empty(counts), counts.shape[1]
        if not len(real):
            raise ValueError("Every row is empty, so there is nothing to fit.")
        if len(steps) > 1 and counts.nnz > _POOLED_PAIRS:
            real = np.sort(random.choice(real, max(1, len(real) * _POOLED_PAIRS // counts.nnz), replace=False))
        sessions = counts if len(real) == counts.shape[0] else counts[real]
        known = np.empty((0, activities), np.float32) if start is None else start
        if known.shape[1:] != (activities,) or len(known) > self.n_topics:
            raise ValueError(f"start must have shape {(self.n_topics, activities)} or fewer rows, not {known.shape}.")
        hint = np.zeros((activities, self.n_topics), np.float32)
        hint[:, : len(known)] = known.T * np.float32(10 * sessions.sum() / self.n_topics) if len(known) else 0
        if len(known) < self.n_topics:
            seeds = seed_sessions(sessions, self.n_topics - len(known), random, known).tocoo()
            hint[seeds.col, len(known) + seeds.row] = seeds.data
        priors = SharedPriors(self.n_topics, activities)
        fit = self._run(sessions, priors, options, random, hint)
        sizes = fit.topic_sizes() + 1
        self.n_features_in_ = activities
        self.pooled_components_ = fit.profile_estimates(activities).T
        self.shares_ = (sizes / sizes.sum()).astype(np.float32)
        pairs = max(sum(step.nnz for step in steps), counts.nnz)
        self.least_beta_ = np.minimum(sizes * pairs / sessions.nnz / len(steps), _LEAST_BETA)
        self.first_alpha_ = float(priors.alpha[0])
        self.mixes_ = np.zeros((steps[0].shape[0], self.n_topics), np.float32)
        self.alpha_, self.beta_, self.n_iter_ = (np.empty((0, 2)), np.empty((0, self.n_topics)), np.empty(0, int))
        if len(steps) == 1:
            self.mixes_[real] = fit.mix_estimates()
            self.components_ = self.pooled_components_[None]
            self._record(np.repeat(priors.alpha, 2), priors.beta, fit.sweeps)

    def _fit_step(self, counts: csr_array, previous: np.ndarray, options: FitOptions) -> np.ndarray:
        """Equations 8 to 16 for one step. Takes and returns (activities, topics) profiles."""
        real = non_empty(counts)
        alpha = np.full(2, self.first_alpha_)
        centre = previous * np.float32(1 - PROFILE_FLOOR) + self.pooled_components_.T * np.float32(PROFILE_FLOOR)
        if not len(real):
            self._record(alpha, self.least_beta_, 0)
            return centre
        priors = TrackedPriors(*self._mix_centres(self.mixes_[real]), alpha, centre, self.least_beta_)
        random = np.random.default_rng(self.random_state).spawn(len(self.n_iter_) + 1)[-1]
        # Without the hint, the first sessions swept would outweigh what all the others have shown.
        hint = centre * (self.shares_ * np.float32(counts.sum()))
        fit = self._run(counts[real], priors, options, random, hint)
        self.mixes_[real] = fit.mix_estimates()
        self._record(priors.shared_alpha, priors.beta, fit.sweeps)
        return fit.profile_estimates(counts.shape[1])

    def _run(
        self,
        counts: csr_array,
        priors: SharedPriors | TrackedPriors,
        options: FitOptions,
        random: np.random.Generator,
        hint: np.ndarray,
    ) -> StepFit:
        if self.method == "gibbs" and (counts.data % 1).any():
            raise ValueError('method="gibbs" needs whole counts.')
        fit = StepFit(counts, priors, options, random)
        if not fit.run(hint) and options.tol:
            message = f"A step was still improving after {fit.sweeps} sweeps. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return fit

    def _mix_centres(self, previous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        returning = np.asarray(previous.any(axis=1))
        carried = (1 - MIX_FLOOR) * previous + MIX_FLOOR * self.shares_
        return np.where(returning[:, None], carried, self.shares_), returning

    def _record(self, alpha: np.ndarray, beta: np.ndarray, sweeps: int) -> None:
        self.alpha_, self.beta_ = np.vstack([self.alpha_, alpha]), np.vstack([self.beta_, beta])
        self.n_iter_ = np.append(self.n_iter_, sweeps)

    @contextmanager
    def _progress(self, stages: int, listener: Callable[[float], None] | None) -> Iterator[Iterator[FitOptions]]:
        """Yield the options of each stage in turn. They all move one progress bar."""
        if self.method not in _SWEEPS:
            raise ValueError(f'method must be "cvb0" or "gibbs", not {self.method!r}.')
        sweeps = _SWEEPS[self.method] if self.max_iter is None else self.max_iter
        tol = _TOLERANCE[self.method] if self.tol is None else self.tol
        if not 1 <= self.n_topics <= MOST_TOPICS or sweeps < 1 or tol < 0:
            raise ValueError(f"n_topics must be from 1 to {MOST_TOPICS}, max_iter positive and tol not negative.")
        with Progress(console=Console(stderr=True, quiet=not self.verbose), disable=not self.verbose) as bar:
            task = bar.add_task("Fitting topics", total=stages)

            def options_of(stage: int) -> FitOptions:
                def after_sweep(done: int) -> None:
                    bar.update(task, completed=stage + done / sweeps)
                    if listener:
                        listener((stage + done / sweeps) / stages)

                return FitOptions(self.method, sweeps, tol, self.state_mb * 2**20, self.n_jobs, after_sweep)

            yield map(options_of, range(stages))
            bar.update(task, completed=stages)


def _is_steps(X: Any) -> bool:
    """Tell a list of matrices from one matrix, which may be a list of rows."""
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.ndim == 3
    return isinstance(X, Sequence | np.ndarray) and len(X) > 0 and (issparse(X[0]) or np.ndim(X[0]) == 2)
