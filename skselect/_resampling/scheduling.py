"""Running resamples in parallel, with the same draws on any workers."""

import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils import check_random_state

from .._extras import require
from .._inputs.options import check_choice
from .._numerics.arrays import Array
from .._runtime import muted, run_tasks, threads_by_rows
from .._typing import SeedOrGenerator
from ..exceptions import BootstrapError
from .job import ResamplingJob

MAX_RESAMPLES = 1_000_000
_MOST_FAILED = 0.1
_WORTH_PROCESSES = 2.5  # seconds of work that repay starting worker processes
_BATCHES_PER_WORKER = 8
_ATTEMPTS = 4


def run_resamples(
    job: ResamplingJob,
    n_resamples: int,
    n_jobs: int | None,
    random_state: SeedOrGenerator,
    progress: bool | str,
) -> tuple[Array, int]:
    """The values of the resamples that could be fitted, in order, and how many could not."""
    check_choice("progress", progress, ("auto", True, False))
    if isinstance(random_state, np.random.Generator):
        entropy = int(random_state.integers(2**31))
    else:
        entropy = int(check_random_state(random_state).randint(2**31))
    results: list[Array | str] = []
    errors: list[str] = []
    with threads_by_rows(), _progress_bar(progress, n_resamples) as advance:
        for batch in _batches(job, entropy, n_resamples, n_jobs):
            results += batch
            errors += [result for result in batch if isinstance(result, str)]
            advance(len(batch))
    if len(errors) > _MOST_FAILED * n_resamples:
        raise BootstrapError(
            f"{len(errors)} of {n_resamples} resamples failed, too many to trust the rest. The "
            f"first failure: {errors[0]}"
        )
    values = [result for result in results if not isinstance(result, str)]
    return np.array(values).reshape(-1, *job.estimate.shape), len(errors)


def _batches(
    job: ResamplingJob, entropy: int, n_resamples: int, n_jobs: int | None
) -> Iterator[list[Array | str]]:
    job, done, n_workers = job.for_workers(), 0, effective_n_jobs(n_jobs)
    backend = get_active_backend()[0]
    return_as = "generator" if backend.supports_return_generator else "list"
    if n_workers > 1 and isinstance(backend, LokyBackend):
        done, began = min(2, n_resamples), time.perf_counter()
        yield _run_batch(job, entropy, 0, done)
        if (time.perf_counter() - began) * (n_resamples - done) < _WORTH_PROCESSES * done:
            n_workers = 1
    size = max(1, n_resamples // (100 if n_workers == 1 else n_workers * _BATCHES_PER_WORKER))
    for attempts_left in reversed(range(_ATTEMPTS)):
        tasks = [
            (job, entropy, start, min(start + size, n_resamples))
            for start in range(done, n_resamples, size)
        ]
        try:
            for batch in run_tasks(_run_batch, tasks, n_workers, return_as=return_as, batch_size=1):
                done += len(batch)
                yield batch
            return
        except CancelledError:  # a lost Dask worker held the data: send them again, and go on
            if not attempts_left:
                raise


def _run_batch(job: ResamplingJob, entropy: int, start: int, stop: int) -> list[Array | str]:
    """Each resample has its own seed, so the draws do not depend on who computes them."""
    results: list[Array | str] = []
    # The fit to all rows has already warned; resamples would only repeat it.
    with threads_by_rows(), muted():
        for i in range(start, stop):
            try:
                results.append(job.evaluate((entropy, i)))
            except ValueError as error:
                results.append(str(error))
    return results


@contextmanager
def _progress_bar(progress: bool | str, total: int) -> Iterator[Callable[[int], Any]]:
    if progress == "auto":
        is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        is_shown = total > 0 and is_watched and importlib.util.find_spec("tqdm") is not None
    else:
        is_shown = bool(progress)
    if not is_shown:
        yield lambda count: None
        return
    tqdm = require("tqdm", "progress").tqdm
    with tqdm(total=total, desc="resamples", delay=1 if progress == "auto" else 0) as bar:
        yield bar.update
