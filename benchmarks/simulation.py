"""What the simulation studies share."""

import argparse
import warnings
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from scipy.special import stdtrit

DOCS = Path(__file__).parents[1] / "docs"


def arguments(description, draws):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--draws", type=int, default=draws)
    parser.add_argument("--write", action="store_true", help="update the tables in docs/")
    parser.add_argument("parts", nargs="*", help="run only these parts")
    return parser.parse_args()


def _quiet(function, seed, args):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(seed, *args)


def repeat(function, draws, *args):
    """``function(seed, *args)`` for each seed, stacked."""
    return np.array(Parallel(-1)(delayed(_quiet)(function, seed, args) for seed in range(draws)))


def covers(error, standard_error, df=np.inf):
    """The percentage of 95% t intervals that hold the truth; a missing one does not."""
    return 100 * np.mean(np.abs(error) < stdtrit(df, 0.975) * standard_error, axis=0)


def publish(page, name, header, rows, write):
    """Print a Markdown table and, if ``write``, put it between its markers in a page of docs/."""
    lines = [header, ["---"] * len(header), *rows]
    table = "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
    print(f"\n{name}\n{table}", flush=True)
    if write:
        start, end = f"<!-- {name} -->\n", f"<!-- end {name} -->"
        before, rest = (DOCS / page).read_text().split(start)
        (DOCS / page).write_text(f"{before}{start}\n{table}\n\n{end}{rest.split(end)[1]}")


def run(parts, args):
    for part in parts:
        if not args.parts or part.__name__ in args.parts:
            part(args.draws, args.write)
