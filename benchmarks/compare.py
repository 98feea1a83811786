"""Time skselect and its peers on the same data, and check that their answers agree."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from contenders import PAPER, RESAMPLES
from simulation import publish

from skselect.datasets import make_credit, make_matching, make_selection

HERE = Path(__file__).parent
ROUNDS, ROUNDS_SECONDS = 3, 45


class Job(NamedTuple):
    name: str
    make: object
    ours: tuple
    peers: dict  # label: (function, options)
    tolerance: float  # different estimators of one effect agree to sampling error only
    repeats: int = 1  # units of work in one call


def simulate(maker, *size):
    data = maker(*size, random_state=1)
    return data.X, data.y


def curve(n_samples):
    x, noise = np.random.default_rng(1).normal(size=(2, n_samples))
    return x[:, None], np.sin(3 * x) + noise


def two_step(name, n_samples, n_features=20, peers=3, **options):
    known = {
        "statsmodels by hand": ("statsmodels_two_step", options),
        "statspai": ("statspai_selection", {"function": "heckman"}),
        "openecon": ("openecon_selection", {"function": "heckman", "method": "twostep"}),
    }
    own = dict(list(known.items())[:peers])
    if n_samples == 1_000_000:
        own["one `X.T @ X`"] = ("gram", options)
    make = partial(simulate, make_selection, n_samples, n_features)
    return Job(name, make, ("skselect_heckman", options), own, 1e-6)


def likelihoods(n_samples):
    return [
        Job(
            f"{name} with search, {n_samples:,} × 20",
            partial(simulate, maker, n_samples, 20),
            ours,
            {"openecon": ("openecon_selection", {"function": function})},
            1e-5,
        )
        for name, maker, ours, function in [
            ("ML", make_selection, ("skselect_heckman", {"method": "ml"}), "heckman"),
            ("classifier", make_credit, ("skselect_classifier", {}), "heckprobit"),
        ]
    ]


def matching(name, n_samples, ours, peers, tolerance, repeats=1):
    make = partial(simulate, make_matching, n_samples, 10)
    size = "1M" if n_samples == 1_000_000 else f"{n_samples:,}"
    return Job(f"{name}, {size} × 10", make, ours, peers, tolerance, repeats)


AS_PUBLISHED, DEFAULT = ("skselect_matcher", PAPER), ("skselect_matcher", {})
DOUBLEML = {"DoubleML with LightGBM": ("doubleml_att", {})}
KERNEL = {"statspai kernel": ("statspai_matcher", {"method": "kernel"})}
MATCHIT = {"MatchIt": ("R:matchit", {})}
JOBS = [
    two_step("two-step, 1M × 20", 1_000_000, peers=2),
    two_step("two-step, 1M × 20, Fortran order", 1_000_000, peers=1, order="F"),
    two_step("two-step, 800,000 × 24, pandas", 800_000, 24, peers=1, order="pandas"),
    two_step("two-step, 1,000 × 20", 1000),
    *likelihoods(1000),
    *likelihoods(100_000),
    matching("paper's matcher", 1000, AS_PUBLISHED, KERNEL, 0.1),
    matching("paper's matcher", 30_000, AS_PUBLISHED, KERNEL, 0.03),
    matching("paper's matcher", 1_000_000, AS_PUBLISHED, MATCHIT, 0.01),
    matching("default matcher", 1000, DEFAULT, DOUBLEML, 0.5),
    matching("default matcher", 100_000, DEFAULT, DOUBLEML, 0.03),
    matching("nearest neighbour", 1_000_000, ("skselect_neighbors", {}), MATCHIT, 1e-5),
    matching(
        "the same without replacement",
        100_000,
        ("skselect_neighbors", {"replace": False}),
        {"MatchIt": ("R:matchit_without", {})},
        1e-3,
    ),
    matching(
        "Mahalanobis",
        20_000,
        ("skselect_mahalanobis", {"covariance": "total"}),
        {"Matching": ("R:mahalanobis", {})},
        1e-3,
    ),
    matching(
        "optimal Mahalanobis pairs",
        20_000,
        ("skselect_mahalanobis", {"optimal": True}),
        {"statspai": ("statspai_optimal", {"metric": "mahalanobis"})},
        0.03,
    ),
    matching(
        "optimal pairs on the score",
        20_000,
        ("skselect_neighbors", {"optimal": True, "scale": "probability"}),
        {"statspai": ("statspai_optimal", {"metric": "propensity"})},
        0.03,
    ),
    Job(
        "bandwidth and 401-point curve, 1M",
        partial(curve, 1_000_000),
        ("skselect_curve", {}),
        {"KernSmooth": ("R:kernsmooth", {})},
        0.02,
    ),
    matching(
        "one matching resample",
        20_000,
        ("skselect_resamples", {}),
        {"statspai": ("statspai_matcher", {"method": "llr", "bootstrap_reps": RESAMPLES})},
        0.03,
        RESAMPLES,
    ),
]


def measure(python, args, path, n_columns, function, options):
    """(seconds, answer), or why there are none."""
    command = [python, HERE / "contenders.py", path, str(n_columns), function, json.dumps(options)]
    if function.startswith("R:"):
        command = [args.rscript, HERE / "contenders.R", path, str(n_columns), function[2:]]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=args.timeout)
    except FileNotFoundError:
        return "not installed"
    except subprocess.TimeoutExpired:
        return f"over {args.timeout} s"
    if done.returncode:
        print(done.stderr[-600:], file=sys.stderr)
        is_missing = "No module named" in done.stderr or "no package called" in done.stderr
        return "not installed" if is_missing else "failed"
    return tuple(map(float, done.stdout.split()[-2:]))


def best_of_rounds(job, args, path, n_columns):
    """Ours and each peer's result. They take turns, since a machine's speed drifts."""
    entries = [
        (sys.executable, *job.ours),
        *((args.peer_python, *own) for own in job.peers.values()),
    ]
    rounds, began = [], time.perf_counter()
    while len(rounds) < ROUNDS and time.perf_counter() - began < ROUNDS_SECONDS:
        rounds.append([measure(python, args, path, n_columns, *call) for python, *call in entries])
    return [
        min((own for own in results if not isinstance(own, str)), default=results[0])
        for results in zip(*rounds, strict=True)
    ]


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--timeout", type=int, default=120)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    parser.add_argument("only", nargs="?", default="", help="run the jobs with this in their name")
    args, rows, disagreements = parser.parse_args(), [], []
    for job in (job for job in JOBS if args.only in job.name):
        with tempfile.NamedTemporaryFile() as file:
            table = np.column_stack(job.make()[::-1])
            table.tofile(file.name)
            (seconds, answer), *peers = best_of_rounds(job, args, file.name, table.shape[1])
            for label, peer in zip(job.peers, peers, strict=True):
                cells = [peer, "", ""]
                if not isinstance(peer, str):
                    ratio, gap = peer[0] / seconds, abs(peer[1] / answer - 1)
                    rounded = float(f"{ratio:.3g}")  # to print 6,160 and not 6.16e+03
                    cells = [duration(peer[0] / job.repeats), f"{rounded:,g}x", f"{gap:.0e}"]
                    if np.isnan(gap):  # a yardstick, not a rival
                        cells[1:] = [f"1/{1 / ratio:.3g}", ""]
                    disagreements += [(job.name, label)] * (gap > job.tolerance)
                rows.append([job.name, duration(seconds / job.repeats), label, *cells])
                print(*rows[-1], sep=" | ", file=sys.stderr)
    if disagreements:
        sys.exit(f"The answers disagree: {disagreements}")
    header = ["job", "skselect", "peer", "peer's time", "ratio", "answers differ by"]
    publish("performance.md", "peers", header, rows, args.write)


if __name__ == "__main__":
    main()
