"""Time skselect and its peers on the same data, and check that their answers agree."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from contenders import RESAMPLES
from simulation import publish

from skselect.datasets import make_credit, make_matching, make_selection

HERE = Path(__file__).parent


class Job(NamedTuple):
    name: str
    make: object
    ours: tuple
    peers: dict  # label: (function, options, target ratio)
    tolerance: float  # different estimators of one effect agree to sampling error only
    repeats: int = 1  # units of work in one call


def simulate(maker, *size):
    data = maker(*size, random_state=1)
    return data.X, data.y


def curve(n_samples):
    x, noise = np.random.default_rng(1).normal(size=(2, n_samples))
    return x[:, None], np.sin(3 * x) + noise


def two_step(name, n_samples, best, by_hand):
    peers = {
        "statsmodels by hand": ("statsmodels_two_step", {}, by_hand),
        "statspai": ("statspai_selection", {"function": "heckman"}, best),
        "openecon": ("openecon_selection", {"function": "heckman", "method": "twostep"}, best),
    }
    return Job(
        name,
        partial(simulate, make_selection, n_samples, 20),
        ("skselect_heckman", {}),
        peers,
        1e-6,
    )


def matching(n_samples):
    return partial(simulate, make_matching, n_samples, 10)


JOBS = [
    two_step("two-step, 1M × 20", 1_000_000, 6, 8),
    two_step("two-step, 1,000 × 20", 1000, 2, 2),
    Job(
        "ML with search, 100,000 × 20",
        partial(simulate, make_selection, 100_000, 20),
        ("skselect_heckman", {"method": "ml"}),
        {
            "openecon": ("openecon_selection", {"function": "heckman"}, 2),
            "statspai": ("statspai_selection", {"function": "heckman", "method": "ml"}, 2),
        },
        1e-5,
    ),
    Job(
        "classifier with search, 100,000 × 20",
        partial(simulate, make_credit, 100_000, 20),
        ("skselect_classifier", {}),
        {
            "openecon": ("openecon_selection", {"function": "heckprobit"}, 2),
            "statspai": ("statspai_selection", {"function": "heckprobit"}, 2),
        },
        1e-5,
    ),
    Job(
        "ML with search, 1,000 × 20",
        partial(simulate, make_selection, 1000, 20),
        ("skselect_heckman", {"method": "ml"}),
        {"openecon": ("openecon_selection", {"function": "heckman"}, 2)},
        1e-5,
    ),
    Job(
        "classifier with search, 1,000 × 20",
        partial(simulate, make_credit, 1000, 20),
        ("skselect_classifier", {}),
        {"openecon": ("openecon_selection", {"function": "heckprobit"}, 2)},
        1e-5,
    ),
    Job(
        "paper's matcher, 1,000 × 10",
        matching(1000),
        ("skselect_matcher", {}),
        {"statspai kernel": ("statspai_matcher", {"method": "kernel"}, 2)},
        0.1,
    ),
    Job(
        "paper's matcher, 100,000 × 10",
        matching(100_000),
        ("skselect_matcher", {}),
        {"statspai kernel": ("statspai_matcher", {"method": "kernel"}, 200)},
        0.03,
    ),
    Job(
        "paper's matcher, 1M × 10",
        matching(1_000_000),
        ("skselect_matcher", {}),
        {"MatchIt": ("R:matchit", {}, 3), "statsmodels Logit alone": ("statsmodels_logit", {}, 1)},
        0.01,
    ),
    Job(
        "nearest neighbour, 1M × 10",
        matching(1_000_000),
        ("skselect_neighbors", {"support": None}),
        {"MatchIt": ("R:matchit", {}, 4)},
        1e-5,
    ),
    Job(
        "the same without replacement",
        matching(1_000_000),
        ("skselect_neighbors", {"support": None, "replace": False}),
        {"MatchIt": ("R:matchit_without", {}, 5)},
        1e-4,
    ),
    Job(
        "bandwidth and 401-point curve, 1M",
        partial(curve, 1_000_000),
        ("skselect_curve", {}),
        {"KernSmooth": ("R:kernsmooth", {}, 2)},
        0.02,
    ),
    Job(
        "one matching resample, 20,000 × 10",
        matching(20_000),
        ("skselect_resamples", {}),
        {"statspai": ("statspai_matcher", {"method": "llr", "bootstrap_reps": RESAMPLES}, 200)},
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
            seconds, answer = measure(sys.executable, args, file.name, table.shape[1], *job.ours)
            for label, (function, options, target) in job.peers.items():
                peer = measure(args.peer_python, args, file.name, table.shape[1], function, options)
                cells = [peer, "", f"{target}x", ""]
                if not isinstance(peer, str):
                    ratio, gap = peer[0] / seconds, abs(peer[1] / answer - 1)
                    verdict = f"{target}x" + " (missed)" * (ratio < target)
                    cells = [
                        duration(peer[0] / job.repeats),
                        f"{ratio:.1f}x",
                        verdict,
                        "" if np.isnan(gap) else f"{gap:.0e}",
                    ]
                    disagreements += [(job.name, label)] * (gap > job.tolerance)
                rows.append([job.name, duration(seconds / job.repeats), label, *cells])
                print(*rows[-1], sep=" | ", file=sys.stderr)
    if disagreements:
        sys.exit(f"The answers disagree: {disagreements}")
    header = ["job", "skselect", "peer", "peer's time", "ratio", "target", "answers differ by"]
    publish("performance.md", "peers", header, rows, args.write)


if __name__ == "__main__":
    main()
