"""Compares machine code with CPython on generated code. `make fuzz` runs it for long.

There are two rigs. The first puts many cases in one program, and has each call hand its result straight to Python.
The second uses only `pregel.run`, and passes the inputs and the result through values, messages, edges and aggregates.
"""

import collections
import faulthandler
import linecache
import os
import random
import re
import tempfile
import warnings
from dataclasses import dataclass
from unittest import mock

import click
import hypothesis
import numpy as np
from hypothesis import strategies as st

import pregel_dataflow as pregel
from fuzz import grammar, templates, world

EXCUSES = {
    "NumPy's rounding": re.compile(r"np\.exp|\) @ |linalg|\.sum\(|\.mean\(\)|np\.average"),
    "The sign of a zero": re.compile(r"np\.(maximum|clip|sort)|\.max\(\)"),
}
"""The differences that docs/reference/compiler.md states, and the code that may show each."""

ROWS, EXPRESSIONS_IN_A_PROGRAM = 6, 400
_INPUTS = {
    kind: tuple(f"i{at}{x}" for x in "ab") for at, kind in enumerate(templates.TYPES) if not kind.startswith("np")
}
_FIELDS = "    limits = {'a': 1, 'wire': 2}\n    def __init__(self):\n        self.chosen = frozenset([3, 11, 40, 8])"
keeps_source = True


@dataclass(frozen=True)
class Case:
    lines: tuple
    expressions: int

    @property
    def text(self):
        return "\n".join(self.lines)


@st.composite
def batches(draw, theme=None):
    """The cases of one program. They keep to a few types, since each type's own code must be compiled too.

    With a draw for each choice, Hypothesis would give runs of nearly equal cases, which each cost a compilation.
    """
    draws, batch = draw(st.randoms(use_true_random=True)), []
    theme = theme or draws.sample(templates.TYPES, draws.choice([0, 2, 4]))
    while sum(case.expressions for case in batch) < (
        EXPRESSIONS_IN_A_PROGRAM // 4 if theme else EXPRESSIONS_IN_A_PROGRAM
    ):
        writer = grammar.Writer(draws.choice, _INPUTS, theme)
        batch.append(Case(tuple(writer.case()), writer.expressions))
    return batch


def _settings(count):
    return hypothesis.settings(
        max_examples=count, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )


def examples(strategy, seed, count):
    found = []

    @hypothesis.seed(seed)
    @_settings(count)
    @hypothesis.given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


def define(source, **names):
    file = f"<fuzz {hash(source)}>"
    if keeps_source:
        linecache.cache[file] = (0, None, source.splitlines(True), file)
    scope = vars(world) | names
    with warnings.catch_warnings(action="ignore"):
        exec(compile(source, file, "exec"), scope)
    return scope["Fuzzed"]()


def indented(lines, depth):
    return ["    " * depth + line for line in lines]


def picture(value, blurred):
    """Equal for values that are alike in every class and digit."""
    if isinstance(value, (float, np.floating)):
        return type(value), f"{value + 0.0:.9g}" if blurred else repr(value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, picture(value.tolist(), blurred)
    if isinstance(value, (set, frozenset)):
        return type(value), sorted(repr(picture(item, blurred)) for item in value)
    if isinstance(value, (list, tuple, collections.deque, dict)):
        return type(value), [picture(item, blurred) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, (world.Box, world.Tally, world.Version, world.Money, world.Meter)):
        return type(value), picture(sorted(vars(value).items()), blurred)
    return type(value), repr(value)


class Tally(collections.Counter):
    def __init__(self):
        super().__init__()
        self.differences, self.notes = [], []

    def refuse(self, text, why):
        self["refused"] += 1
        self.notes.append(("refused", text, why))
        if "please report it" in why:
            self.differences.append(f"{text}\n  {why}")

    def judge(self, text, inputs, ours, python):
        self["calls"] += 1
        if picture(ours, False) == picture(python, False):
            return
        for name, pattern in EXCUSES.items():
            if pattern.search(text) and (
                picture(ours, True) == picture(python, True) or _is_ill_conditioned(text, inputs, name)
            ):
                self[f"excused: {name}"] += 1
                return
        self.differences.append(f"{text}\n  with {inputs}\n  compiled: {ours!r}\n  Python:   {python!r}")


def _is_ill_conditioned(text, inputs, excuse):
    """Then the order of a sum can change more than its last digits."""
    return excuse == "NumPy's rounding" and re.search(r"e\+?(16|18|308)|inf|2\*\*(53|63)|\d{16}", f"{text} {inputs}")


class _AllTried(Exception):
    """Ends a run, once its first superstep has tried each vertex."""


def run_many(batch, draws, tally):
    from pregel_dataflow.compiler import foreign, host
    from pregel_dataflow.kernel.native.executor import GaveUp, Native
    from pregel_dataflow.model.types import OBJECT

    lines, owners = ["class Fuzzed(pregel.Program[int, int]):", *_FIELDS.splitlines()], {}
    names = [sorted(set(re.findall(r"\bi\d+[ab]\b", case.text))) for case in batch]
    for number, case in enumerate(batch):
        lines += [f"    def case{number}(self, {', '.join(names[number])}):", *indented(case.lines, 2)]
        owners |= dict.fromkeys(range(len(owners), len(lines) + 1), case)
    inputs = sorted({name for some in names for name in some})
    lines += ["    def compute(self, vertex, messages):", f"        case, row = divmod(vertex.id, {ROWS})"]
    lines += [f"        {name} = OBJECT.check(self.{name}[row])" for name in inputs]
    lines += [f"        if case == {at}: return report(self.case{at}({', '.join(x)}))" for at, x in enumerate(names)]
    results, outcomes = {}, {}

    def report(value):
        results["last"] = value
        return 0

    def each_vertex_alone(executor, work):
        for row, id in enumerate(work.topology.ids.to_pylist()):
            case, at = divmod(id, ROWS)
            copies = [OBJECT.check(getattr(executor.spec.program, name)[at]) for name in names[case]]
            try:
                python = getattr(executor.spec.program, f"case{case}")(*copies)
            except Exception as error:
                python = error
            try:
                executor.compute_natively(work.only(np.array([row])))
                outcomes[case, at] = results.pop("last"), python
            except GaveUp:
                tally["raised in both" if isinstance(python, Exception) else "left to the interpreter"] += 1
                tally.notes += [] if isinstance(python, Exception) else [("gave up", batch[case].text, given(case, at))]
        raise _AllTried

    def given(case, row):
        return {name: getattr(program, name)[row] for name in names[case]}

    program = define("\n".join(lines), OBJECT=OBJECT, report=report)
    kinds = {name: kind for kind, pair in _INPUTS.items() for name in pair}
    for name in inputs:
        setattr(program, name, [world.hard_value(kinds[name], draws) for _ in range(ROWS)])
    is_pure, result_of = foreign.is_pure, foreign.result_of
    with (
        mock.patch.object(foreign, "is_pure", lambda function: function is report or is_pure(function)),
        mock.patch.object(foreign, "result_of", lambda f, *x: result_of(*((int, [], {}) if f is report else (f, *x)))),
        mock.patch.object(host, "ordered_set", lambda cls, items: cls(items)),
        mock.patch.object(Native, "compute", each_vertex_alone),
        mock.patch.dict(_stand_ins(), {report: _through_python(report)}),
    ):
        try:
            pregel.run(program, pregel.Graph([], range(ROWS * len(batch))), compile=True, spot_check=False)
        except pregel.CompileError as error:
            places = {int(line): why for line, why in re.findall(r">, line (\d+): (.*)", str(error))}
            if not places or not places.keys() <= owners.keys():  # it is within a helper, or in `compute`
                if len(batch) == 1:
                    return tally.refuse(batch[0].text, str(error))
                return run_many(batch[::2], draws, tally), run_many(batch[1::2], draws, tally)
            refused = {owners[line]: why for line, why in places.items()}
            for case, why in refused.items():
                tally.refuse(case.text, why)
            rest = [case for case in batch if case not in refused]
            return rest and run_many(rest, draws, tally)
        except _AllTried:
            pass
    for (case, row), (ours, python) in outcomes.items():
        tally.judge(batch[case].text, given(case, row), ours, python)
    tally.update(cases=len(batch), expressions=sum(case.expressions for case in batch))


def _stand_ins():
    from pregel_dataflow.compiler.registry import STAND_INS

    return STAND_INS


def _through_python(function):
    from pregel_dataflow.compiler.library.python_calls import through_python
    from pregel_dataflow.compiler.registry import Intrinsic
    from pregel_dataflow.compiler.types import static

    def emit(compiler, value):
        return through_python.emit(compiler, static(function), value.unknown())

    return Intrinsic(emit, takes_unions=False)


_ANNOTATIONS = {"pair": "tuple[int, str]", "vector": "np.ndarray", "ivector": "np.typing.NDArray[np.int64]"}
_UNDECLARED = {"num", "octets", "matrix", "npfloat", "npint", "npbool", "Money", "Span", "Meter"}
_CARRIERS = "value", "message", "edge", "aggregate", "field"


def annotation(kind):
    if kind[0] == "?":
        return f"{annotation(kind[1:])} | None" if annotation(kind[1:]) != "object" else "object"
    words = re.sub(r"tuple\[(\w+)\]", r"tuple[\1, ...]", re.sub(r"\?(\w+)", r"\1 | None", kind))
    return re.sub(r"\w+", lambda x: "object" if x[0] in _UNDECLARED else _ANNOTATIONS.get(x[0], x[0]), words)


@st.composite
def journeys(draw, only=None):
    """A type for each carrier, and some cases over what they carry. `only` keeps them to one type."""
    draws = draw(st.randoms(use_true_random=True))
    kinds = {name: grammar.plain(draws.choice(["", "", "?"]) + draws.choice([*_INPUTS])) for name in _CARRIERS}
    if only:
        kinds = dict.fromkeys(_CARRIERS, "int") | {"value": only, "message": only}
    inputs = collections.defaultdict(tuple)
    for name, kind in kinds.items():
        inputs[kind] += (name,)
    writer = grammar.Writer(draws.choice, inputs, [only] if only else kinds.values())
    results = draws.choices([only, "bool"], k=8) if only else draws.choices([*kinds.values(), "bool"], k=3)
    cases = [writer.mentioning(kind, {x: kinds[x] for x in kinds if only in (None, kinds[x])}) for kind in results]
    return kinds, results, cases, writer.expressions


def run_journey(journey, draws, tally):
    kinds, results, cases, expressions = journey
    texts = ["\n".join(case) for case in cases]
    declared = {name: annotation(kind) for name, kind in kinds.items()}
    lines = []
    for own, (*statements, result) in enumerate(cases):
        row = ", ".join(result if at == own else "None" for at in range(len(cases)))
        lines += [f"if self.case == {own}:", *indented([*statements, f"vertex.emit((0, {row}))"], 1)]
    source = f"""
def first(a, b):
    return a

class Fuzzed(pregel.Program[{declared["value"]}, {declared["message"]}]):
    edge_type = {declared["edge"]}
    row_type = tuple[int, {", ".join(annotation(f"?{kind}".replace("??", "?")) for kind in results)}]
    aggregators = {{"a": pregel.Aggregator(first, {declared["aggregate"]})}}
{_FIELDS}

    def initial_value(self, vertex):
        return self.values[vertex.id]

    def compute(self, vertex, messages):
        if vertex.superstep == 0:
            vertex.add_edge(vertex.id, self.edges[vertex.id])
            vertex.send(vertex.id, self.messages[vertex.id])
            vertex.aggregate("a", self.aggregates[vertex.id])
            return
        value, message, edge = vertex.value, messages[0], vertex.edges[0].value
        aggregate, field = vertex.aggregated("a"), self.fields[vertex.id]
        vertex.vote_to_halt()
""" + "\n".join(indented(lines, 2))
    program = define(source)
    inputs = {f"{name}s": [world.hard_value(kind, draws) for _ in range(ROWS)] for name, kind in kinds.items()}
    vars(program).update(inputs)

    def outcome(id, compile):
        try:
            result = pregel.run(program, pregel.Graph([], [id]), compile=compile)
            return result.to_dict(), result.emitted.to_list(), result.edges.to_list(), dict(result.aggregated)
        except pregel.CompileError as error:
            return error
        except pregel.ProgramError as error:
            return str(error).splitlines()[0]

    for program.case, text in enumerate(texts):
        for id in range(ROWS):
            ours = outcome(id, True)
            if not isinstance(ours, pregel.CompileError) or "spot check" in str(ours):
                tally.judge(f"{kinds}\n{text}", {name: x[id] for name, x in inputs.items()}, ours, outcome(id, False))
            elif "cannot compile" in str(ours) and len(cases) > 1:
                for result, case in zip(results, cases, strict=True):
                    run_journey((kinds, [result], [case], expressions // len(cases)), draws, tally)
                return None
            elif "cannot compile" in str(ours):
                return tally.refuse(f"{kinds}\n{texts}", str(ours))
            else:
                tally["left to the interpreter"] += 1
                tally.notes.append(("gave up", f"{kinds}\n{text}", str(ours)))
    tally.update(cases=len(texts), expressions=expressions)


def fuzz(seed, programs, journey_count, tally, only=None, theme=None):
    draws = random.Random(seed)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for number, batch in enumerate(examples(batches(theme), seed, programs + 1)[1:]):
            # LLVM's optimizer would take half of the time, so it gets every fifth program, and the journeys.
            with mock.patch("pregel_dataflow.compiler.machine_code._EFFORT", 0 if number % 5 else 2):
                run_many(batch, draws, tally)
        for journey in examples(journeys(only), seed, journey_count + 1)[1:]:
            run_journey(journey, draws, tally)


@click.command(help=__doc__)
@click.option("--expressions", default=100_000, show_default=True, help="Stop after this many operations and calls.")
@click.option("--seed", default=0, show_default=True)
@click.option("--verbose", is_flag=True, help="Also show what was refused, or left to the interpreter.")
@click.option("--only", metavar="TYPE", help="Send just this type on journeys, which any release can run.")
@click.option("--theme", metavar="TYPE", multiple=True, help="Keep each program to these types, numbers and bools.")
@click.option("--without-source", is_flag=True, help="Have the compiler read bytecode, as for `python -c`.")
def main(expressions, seed, verbose, only, theme, without_source):
    global keeps_source
    keeps_source = not without_source
    faulthandler.enable()
    tally, cache = Tally(), tempfile.TemporaryDirectory()
    os.environ["PREGEL_CACHE_DIR"] = cache.name
    while tally["expressions"] < expressions:
        fuzz(seed := seed + 1, *((0, 10) if only else (10, 1)), tally, only, theme)
        for note in {note[:2]: note for note in tally.notes if verbose}.values():
            click.echo("\n".join(map(str, ("----", *note))))
        for difference in tally.differences:
            click.echo(f"==== DIFFERENCE\n{difference}")
        tally["differences"] += len(tally.differences)
        tally.notes.clear(), tally.differences.clear()
        click.echo(f"seed {seed}: {dict(tally)}")
    raise SystemExit(bool(tally["differences"]))


if __name__ == "__main__":
    main()
