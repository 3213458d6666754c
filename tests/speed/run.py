"""Time rankgym beside its peers: `python tests/speed/run.py [SECTION ...]`.

Needs the `speed` and `rl` extras, and Linux for the memory figures. Prints Markdown tables.
"""

import contextlib
import os
import sys
import tempfile

from additions import keeping_books, learning, warehouses
from commands import cold, commands, first_calls
from marketplace import large_log, live, shared, short_page
from reading import logs, reading
from solving import (
    deciding,
    decisions,
    long_page,
    making,
    many_constraints,
    many_groups,
    oracle,
    ranking,
    small_oracles,
)
from stepping import batches, frames, single, steps, vector
from tabulate import tabulate

from rankgym.evaluation.warm_up import warm_up


def goals():
    """The main figures"""
    short = steps, batches, frames, decisions, long_page, short_page, live, shared, small_oracles
    for rows in (*short, many_constraints, many_groups, first_calls, large_log):
        yield from rows()


SECTIONS = [goals, deciding, shared, oracle, many_groups, ranking, single, vector, making]
SECTIONS += [learning, keeping_books, reading, logs, warehouses, commands, cold]
PREFIXES = {"s": {"s": 1, "ms": 1e-3, "us": 1e-6}, "B": {"MB": 1e6, "kB": 1e3, "B": 1}}


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def amount(value, unit):
    sizes = PREFIXES[unit]
    name = next((name for name, size in sizes.items() if value >= size), list(sizes)[-1])
    return f"{figure(value / sizes[name])} {name}"


def cells(row):
    ratio = row.peer / row.ours
    goal = "" if row.goal is None else figure(row.goal) + " (missed)" * bool(ratio < row.goal)
    peer = f"{row.peer_name}: {amount(row.peer, row.unit)}"
    return row.what, amount(row.ours, row.unit), peer, figure(ratio), goal


def main(names):
    known = {section.__name__: section for section in SECTIONS}
    if unknown := set(names) - set(known):
        sys.exit(f"unknown sections {sorted(unknown)}; choose from {', '.join(known)}")
    warm_up()  # So that no row times the compiler by mistake.
    for section in [known[name] for name in names] or SECTIONS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            os.environ["RANKGYM_DATA"] = folder
            rows = [cells(row) for row in section()]
        table = tabulate(
            rows, ["", "Ours", "Peer", "Ratio", "Goal"], "github", disable_numparse=True
        )
        print(f"### {section.__doc__}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
