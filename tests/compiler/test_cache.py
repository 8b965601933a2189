"""A later process uses stored machine code only if nothing that went into it has changed."""

import builtins
import contextlib
import decimal
import linecache
import os
import subprocess
import sys
import time
from types import ModuleType

import pytest
from programs import ShortestPaths

import pregel_dataflow as pregel
from pregel_dataflow.compiler import code_cache, machine_code
from pregel_dataflow.kernel.native import analysis, build

GRAPH = pregel.Graph([(1, 2, 1.0)])
SCRIPT = """
import dataclasses, datetime, decimal, enum, functools, re, typing
import numpy, pregel_dataflow as pregel

class Config:
    step = 101
    table = {"step": 102}

@dataclasses.dataclass(order=True)
class Options:
    step: int = 103
    steps: list = dataclasses.field(default_factory=lambda: [104])
    hidden: int = dataclasses.field(default=105, init=False)

class Level(enum.Enum):
    LOW = 106
    HIGH = 7

class Made:
    def __init__(self): self.step = 107
    def method(self): return only_for_a_method()
    def __add__(self, other): return other + 108
    @property
    def derived(self): return 109
    @staticmethod
    def static(): return 110

class Pair(typing.NamedTuple):
    step: int = 111
    other: int = 0

class Base:
    def inherited(self): return 112

class Child(Base):
    pass

class Scaler:
    def __init__(self, factor): self.factor = factor
    def scale(self, number): return self.factor * number

def only_for_a_method(): return 113
def scaled(factor, number): return factor * number + 114
def with_default(step=115, *, other=116): return step + other
def enclosing(step): return lambda: step

@functools.cache
def cached(): return 117

RULES = {"first": lambda: 118, "second": lambda: 119}
PARTIAL, CLOSURE, NESTED = functools.partial(scaled, 120), enclosing(121), {"deep": [{"step": 122}]}
ARRAY, PATTERN, METHOD, RATE = numpy.array([123]), re.compile("x{124}"), Scaler(125).scale, decimal.Decimal("1.26")
STEP, STEPS, ZERO, SHARED = 127, (1, 128), 0.0, Scaler(1)

NUMBER = 132
PAIR = [Scaler(1), Scaler(1)]

class Own(pregel.Program[float, int]):
    step = 129
    aggregators = {"total": pregel.Aggregator(pregel.Reduction(lambda a, b: max(a, b, 130), 0), int)}

    def __init__(self):
        self.call, self.number, self.pair = lambda: 131, NUMBER, PAIR

    def compute(self, vertex, messages):
        import settings
        made = Made()
        vertex.value += (
            Config.step + Config.table["step"] + Options().step + Options().steps[0] + Options().hidden
            + Level.LOW.value + list(Level)[0].value + made.step + made.method() + (made + 0) + made.derived
            + Made.static() + Pair().step + Pair(1, 2).step + Child().inherited() + with_default() + cached()
            + RULES["first"]() + 2 * RULES["second"]() + PARTIAL(1) + CLOSURE()
            + NESTED["deep"][0]["step"] + int(ARRAY[0]) + METHOD(1)
            + len(PATTERN.sub("", "x" * 199 * vertex.id)) + int(RATE * 100) + STEP + STEPS[1] + len(str(ZERO))
            + self.step + self.call() + self.number + (self.pair[0] == self.pair[1]) + settings.STEP + abs(-3)
            + vertex.aggregated("total") + (Options(1) < Options(2)) + hasattr(Config, "late")
            + datetime.datetime(2027, 1, 1).timestamp() % 86400 + len(str(decimal.Decimal(vertex.id) / 3))
        )
        vertex.aggregate("total", 0)
        if vertex.superstep:
            vertex.vote_to_halt()
"""
EDITS = [
    *((str(number), "50") for number in range(101, 133) if number != 126),
    ("1.26", "1.27"),
    ("= 127, (1, 128), 0.0", "= 127, (1, 128), -0.0"),
    ("= 127,", "= 127.5,"),
    ("= 132", "= 132.5"),
    ("[Scaler(1), Scaler(1)]", "[SHARED, SHARED]"),
    ('"first": lambda: 118, "second": lambda: 119', '"second": lambda: 118, "first": lambda: 119'),
    ("LOW = 106\n    HIGH = 7", "HIGH = 7\n    LOW = 106"),
    ("step: int = 111\n    other: int = 0", "other: int = 0\n    step: int = 111"),
    ("step: int = 103", "step: int = dataclasses.field(default=103, compare=False)"),
    ("class Child(Base):\n    pass", "class Child(Base):\n    def inherited(self): return 0"),
    ("        self.call,", "        self.step = 0; self.call,"),
    ("\n\n    def compute", "\n    def initial_value(self, vertex): return 9\n    def compute"),
    ("Scaler(1)\n\n", "Scaler(1)\nabs = lambda number: 0\n"),
    ("Scaler(1)\n\n", "Scaler(1)\nConfig.late = 1\n"),
    ("Scaler(1)\n\n", "Scaler(1)\nBase.inherited = lambda self: 0\n"),
    ("Scaler(1)\n\n", "Scaler(1)\nwith_default.__defaults__ = (0,)\n"),
]
SHORT_SCRIPT = """
import pregel_dataflow as pregel
class Own(pregel.Program[int, int]):
    def compute(self, vertex, messages):
        {}
        vertex.vote_to_halt()
"""
ABSTRACT = "import abc\nclass Shape(abc.ABC): ..."


class Compiling(Exception):
    pass


def forget(monkeypatch):
    """Leaves nothing but the cache on disk, as in a new process."""
    monkeypatch.setattr(build, "_kept", [])
    monkeypatch.setattr(machine_code, "_loaded", {})


def refuse_to_compile(*_):
    raise Compiling


def run(text=SCRIPT, compile=True, file="<cell of the cache's tests>"):
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file  # as a notebook keeps its cells
    exec(builtins.compile(text, file, "exec"), scope := {"__name__": "script"})
    return pregel.run(scope["Own"](), GRAPH, compile=compile, spot_check=False).to_dict()


def is_not_stale(text=SCRIPT):
    """Whether a run asks for the compiler, or else gives Python's answer."""
    with contextlib.suppress(Compiling):
        return run(text) == run(text, compile=False)
    return True


@pytest.mark.slow
def test_no_kind_of_edit_finds_a_stale_entry(monkeypatch):
    settings = ModuleType("settings")
    vars(settings).update(__file__="settings.py", STEP=1)
    monkeypatch.setitem(sys.modules, "settings", settings)
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    original = run()
    forget(monkeypatch)
    monkeypatch.setattr(analysis, "compile_parts", refuse_to_compile)
    assert run() == original == run(compile=False)
    assert run(SCRIPT.replace("NUMBER = 132", "NUMBER = 133")) == {id: value + 2 for id, value in original.items()}
    for old, new in EDITS:
        assert SCRIPT.count(old) == 1, old
        assert run(SCRIPT.replace(old, new), compile=False) != original, f"{new} changes nothing"
        assert is_not_stale(SCRIPT.replace(old, new)), new
    with decimal.localcontext(prec=5):
        assert is_not_stale()
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EST5")
            time.tzset()
            assert is_not_stale()
    finally:
        monkeypatch.undo()
        time.tzset()


@pytest.mark.parametrize(
    ("statement", "before", "after"),
    [
        ("vertex.value = int(isinstance(KINDS, tuple))", "KINDS = [int, str]", "KINDS = int, str"),
        ("vertex.value = int(isinstance(vertex.id, Shape))", ABSTRACT, f"{ABSTRACT}\nShape.register(int)"),
        ("vertex.value = int(issubclass(int, Shape))", ABSTRACT, f"{ABSTRACT}\nShape.register(int)"),
        ("vertex.value = STEP", "STEP = 0", "STEP = 1"),
    ],
)
def test_an_edit_beside_the_program_is_seen_in_any_folder(monkeypatch, statement, before, after):
    for expected, ending in enumerate([before, after]):
        forget(monkeypatch)
        assert run(SHORT_SCRIPT.format(statement) + ending, file="/projects/numba/script.py")[1] == expected


def test_a_change_in_a_module_that_is_imported_within_a_function_is_seen(monkeypatch):
    text = SHORT_SCRIPT.format("from settings import STEP; vertex.value = STEP")
    for step in (1, 2):
        monkeypatch.setitem(sys.modules, "settings", settings := ModuleType("settings"))
        vars(settings).update(__file__="settings.py", STEP=step)
        forget(monkeypatch)
        assert run(text) == {1: step, 2: step}


def test_neither_a_parameter_nor_a_new_process_compiles_anew(monkeypatch):
    assert pregel.run(ShortestPaths(1), GRAPH, compile=True).to_dict()[2] == 1
    monkeypatch.setattr(analysis, "compile_parts", refuse_to_compile)
    assert pregel.run(ShortestPaths(2), GRAPH, compile=True).to_dict()[2] == 0
    forget(monkeypatch)
    assert pregel.run(ShortestPaths(1), GRAPH, compile=True).to_dict()[2] == 1


LATER_PROCESS = """
import sys, textwrap, decimal, pregel_dataflow as pregel
class Own(pregel.Program[str, int]):
    def compute(self, vertex, messages):
        vertex.value = textwrap.shorten(f"{decimal.Decimal(vertex.id).sqrt():.3f} and so on", 11)
        vertex.vote_to_halt()
graph = pregel.Graph([(id, id + 1) for id in range(2, 120_000)])
leiden = pregel.algorithms.leiden(pregel.Graph([(1, 2)]))
print(pregel.run(Own(), graph.subgraph([2]), compile=True).to_dict(), leiden.compiled)
print("pregel_dataflow.compiler.compiler" in sys.modules)
"""


@pytest.mark.slow
def test_a_later_process_does_not_import_the_compiler(tmp_path):
    def printed(seed):
        environment = os.environ | {"PREGEL_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", LATER_PROCESS], env=environment, text=True).splitlines()

    assert [printed("1"), printed("2")] == [["{2: '1.414 [...]'} True", flag] for flag in ("True", "False")]


def storing(number):
    return run(SHORT_SCRIPT.format(f"vertex.value = {number}"))[1]


def test_an_unwritable_cache_does_no_harm(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PREGEL_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert storing(12345) == 12345


def test_a_damaged_entry_is_compiled_again(monkeypatch, tmp_path):
    monkeypatch.setenv("PREGEL_CACHE_DIR", str(tmp_path))
    storing(5)
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    forget(monkeypatch)
    assert storing(5) == 5


def test_the_entries_that_were_used_least_recently_make_room(monkeypatch, tmp_path):
    monkeypatch.setenv("PREGEL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(code_cache, "MOST_BYTES", 3500)
    (tmp_path / "notes.txt").write_text("x" * 5000)
    keys = [letter * 64 for letter in "abcd"]
    for age, key in enumerate(keys[:3]):
        code_cache.write(key, os.urandom(1000))
        os.utime(tmp_path / key, (age, age))
    assert code_cache.read(keys[0])
    code_cache.write(keys[3], os.urandom(1000))
    assert {entry.name for entry in tmp_path.iterdir()} == {"notes.txt", keys[0], keys[2], keys[3]}


@pytest.mark.parametrize("exposed", ["nothing", "folder to all", "folder to group", "file", "folder of another user"])
def test_machine_code_that_others_can_write_is_not_run(monkeypatch, tmp_path, exposed):
    monkeypatch.setenv("PREGEL_CACHE_DIR", str(cache := tmp_path / "cache"))
    forget(monkeypatch)
    storing(4321)
    assert {entry.stat().st_mode & 0o777 for entry in cache.iterdir()} == {0o600}
    assert cache.stat().st_mode & 0o777 == 0o700
    if exposed == "folder of another user":
        if os.geteuid():
            pytest.skip("only root can give a folder away")
        os.chown(cache, 12345, -1)
    elif exposed == "file":
        for entry in cache.iterdir():
            entry.chmod(0o666)
    elif exposed != "nothing":
        cache.chmod(0o1777 if exposed == "folder to all" else 0o770)
    forget(monkeypatch)
    monkeypatch.setattr(machine_code, "_compile", refuse_to_compile)
    with contextlib.nullcontext() if exposed == "nothing" else pytest.raises(Compiling):
        assert storing(4321) == 4321
