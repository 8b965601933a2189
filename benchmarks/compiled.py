"""What the compiler gains on everyday programs."""

import functools
import importlib
import sys
from pathlib import Path

import numpy as np

import pregel_dataflow as pregel
from benchmarks.timing import compared, race
from pregel_dataflow.model.exact import same

PROGRAMS = Path(__file__).parents[2] / "shared" / "programs"
EDGES = 200_000


def shared_cases(edges):
    """Yields the name of each program in ../shared/programs, and a function that gives it with a graph and options."""
    sys.path.insert(0, str(PROGRAMS))
    fields, natural = map(importlib.import_module, ("fields", "natural"))
    for name, make in fields.CASES.items():
        yield name, functools.partial(make, edges)
    # The graphs of natural.py have 300 vertices and 1,200 edges. They grow at the same mean degree.
    pairs, natural.N = natural.pairs, edges // 4
    natural.pairs = lambda seed, m=None, simple=False: pairs(seed, edges, natural.N, simple)
    for name, program, graph in natural.CASES:
        yield (
            name,
            functools.partial(_ratings, natural, edges) if name == "als" else lambda p=program, g=graph: (p(), g(), {}),
        )


def _ratings(natural, edges):
    draws, users = np.random.default_rng(16), edges // 8
    items = [users + draws.choice(users // 2, 8, replace=False) for _ in range(users)]
    rows = [(user, int(item), float(draws.integers(1, 6))) for user, some in enumerate(items) for item in some]
    return natural.Als(users=users), pregel.Graph(rows, directed=False), {}


def programs(scale, repeats):
    """The 24 programs in ../shared/programs on 200,000 edges, locally, against the interpreter, in one round."""
    measured = []
    for name, make in shared_cases(EDGES >> (20 - scale)):
        program, graph, options = make()
        with graph:
            default = functools.partial(pregel.run, program, graph, **options)
            default()  # this compiles the program and loads the graph
            results, ways = {}, {"ours": default, "theirs": functools.partial(default, compile=False)}
            ours, theirs = race(ways, 1, results.__setitem__).values()
            assert same(results["ours"].to_dict(), results["theirs"].to_dict(), tolerance=1e-6), name
        measured.append((theirs[0] / ours[0], name, ours, theirs))
    measured.sort()
    for place, index in {"least": 0, "the median": len(measured) // 2, "most": -1}.items():
        _, name, ours, theirs = measured[index]
        yield compared("compiler", f"The program that gains {place}: `{name}`", "Our interpreter", ours, theirs)
