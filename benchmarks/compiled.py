"""What the compiler gains on everyday programs, what calls through Python cost, and how soon runs start."""

import functools
import importlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import textwrap
import unicodedata
import zlib
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np

import pregel_dataflow as pregel
from benchmarks.timing import race, report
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


def speedups(cases, repeats):
    """Races each program with default settings against the interpreter, and compares their answers."""
    ratios = []
    for name, make in cases:
        program, graph, options = make()
        with graph:
            default = functools.partial(pregel.run, program, graph, **options)
            default()  # this compiles the program and loads the graph
            results = {}
            seconds = race(
                {"ours": default, "theirs": functools.partial(default, compile=False)}, repeats, results.__setitem__
            )
            assert same(results["ours"].to_dict(), results["theirs"].to_dict(), tolerance=1e-6), name
        report(name + ("" if results["ours"].compiled else ", not compiled"), "interpreted", *seconds.values())
        ratios.append(statistics.median(b / a for a, b in zip(*seconds.values(), strict=True)))
    print(f"\nLowest {min(ratios):.3g}x, median {statistics.median(ratios):.3g}x")


def programs(scale, repeats):
    """The 24 programs in ../shared/programs on 200,000 edges, locally, against the interpreter."""
    speedups(shared_cases(EDGES >> (20 - scale)), repeats)


WORD, MATRIX = re.compile(r"[a-z]+\d"), np.arange(4.0).reshape(2, 2)
CALLS = {
    "zlib.crc32": lambda id, text: zlib.crc32(text.encode()),
    "unicodedata.normalize": lambda id, text: len(unicodedata.normalize("NFC", text)),
    "re.Pattern.findall": lambda id, text: len(WORD.findall(text)),
    "textwrap.dedent": lambda id, text: len(textwrap.dedent(text)),
    "statistics.geometric_mean": lambda id, text: statistics.geometric_mean([id + 1.0, 2.0, 3.0]),
    "Decimal.sqrt": lambda id, text: int(Decimal(id).sqrt() > 5),
    "date.ctime": lambda id, text: len(date.fromordinal(id + 1).ctime()),
    "numpy.trace": lambda id, text: np.trace(MATRIX * id),
}


@dataclass(frozen=True)
class Calling(pregel.Program[float, bool]):
    function: object

    def compute(self, vertex, messages):
        for turn in range(100):
            vertex.value += self.function(vertex.id * 100 + turn, ("acct1 of b2", "größe a7")[turn & 1])
        vertex.vote_to_halt()


def calls(scale, repeats):
    """A loop that does little but call through Python, in microseconds for each turn."""
    with pregel.Graph([(id, id + 1) for id in range(0, 2000, 2)]) as graph:
        for name, function in CALLS.items():
            runs = {
                mode: functools.partial(pregel.run, Calling(function), graph, compile=mode) for mode in (True, False)
            }
            assert runs[True]().to_dict() == runs[False]().to_dict()
            ours, theirs = ([x * 1e6 / 200_000 for x in each] for each in race(runs, repeats).values())
            report(name, "interpreted", ours, theirs, "µs")


FIRST_RUN = """
import sys, time
import pregel_dataflow as pregel
from benchmarks.compiled import shared_cases
program, graph, options = dict(shared_cases(1200))[sys.argv[1]]()
run, started = pregel.run, time.perf_counter()
run(program, graph, **options)
print(time.perf_counter() - started)
"""
NETWORKX = """
import sys, networkx as nx
graph = nx.read_edgelist(sys.argv[2], delimiter=",", create_using=nx.DiGraph)
print(nx.pagerank(graph) if sys.argv[1] == "pagerank" else nx.community.louvain_communities(graph))
"""


def start(scale, repeats):
    """A first run in a new process, with a warm cache against a cold one. The whole command against NetworkX."""

    def python(*arguments, cache):
        environment = os.environ | {"PREGEL_CACHE_DIR": cache}
        return subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True).stdout

    for name in ("hits", "tainted_funds", "also_bought", "boruvka"):
        warm, cold = [], []
        for _ in range(repeats):
            with tempfile.TemporaryDirectory() as cache:
                for seconds in (cold, warm):
                    seconds.append(float(python("-c", FIRST_RUN, name, cache=cache)))
        report(f"First run of {name}, warm cache", "cold cache", warm, cold)
    with tempfile.TemporaryDirectory() as folder:
        (edges := Path(folder, "edges.csv")).write_text("a,b\nb,c\nc,a\n")
        for name in ("pagerank", "leiden"):
            ours = functools.partial(python, "-m", "pregel_dataflow", "run", name, edges, cache=folder)
            ours()
            theirs = functools.partial(python, "-c", NETWORKX, name, edges, cache=folder)
            report(
                f"`pregel run {name}`, 3 edges", "NetworkX", *race({"ours": ours, "theirs": theirs}, repeats).values()
            )
