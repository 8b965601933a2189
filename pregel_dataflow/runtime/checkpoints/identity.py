"""What must be the same for a run to continue a checkpoint, each part by a name that users know.

Checkpoints hold these digests, so how they are made is part of the format.
"""

from __future__ import annotations

import ast
import copy
import hashlib
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.blocks.block import Block, Topology
from pregel_dataflow.blocks.ids import Array, hashes, scramble
from pregel_dataflow.kernel.superstep import Job
from pregel_dataflow.model import code
from pregel_dataflow.model.ids import name_of
from pregel_dataflow.model.reductions import BuiltIn
from pregel_dataflow.model.spec import Spec, parameters_of
from pregel_dataflow.model.types import FLOAT, INT, ValueType, nullable

Identity = dict[str, list[str]]
"""Each part has one or more spellings, of which any may match."""

_CALLED_BY_THE_ENGINE = (
    "master",
    "on_competing_additions",
    "on_existing_vertex",
    "on_missing_source",
    "on_missing_target",
)


def differences(saved: Identity, current: Identity) -> list[str]:
    """Parts that only one side has do not count: some code that both have would differ too."""
    found = []
    for name in saved:
        if name in current and not set(saved[name]) & set(current[name]):
            before, now = saved[name][0], current[name][0]
            found.append(name if "sha256:" in before + now else f"{name} ({before} then, {now} now)")
    return found


def of_run(spec: Spec, seed: int, block_prints: Sequence[tuple[int, int]]) -> Identity:
    program = spec.program
    vertices, edges = (sum(column) % 2**64 for column in zip(*block_prints, strict=True))
    identity = {
        "the program": [type(program).__name__],
        "the seed": [str(seed)],
        "the graph's vertices": [_digest(str(vertices))],
        "the graph's edges": [_digest(str(edges))],
        "the program's types": [_digest(_canonical([_shape(k.stored) for k in (spec.value, spec.message, spec.row)]))],
        "the type of edge values": [_shape(spec.edge.stored)],
        "the type of ids": [name_of(spec.id)],
        "the weight": [repr(spec.graph.edge_field)],
        "the combiner": [spec.combiner.name if isinstance(spec.combiner, BuiltIn) else str(bool(spec.combiner))],
    }
    if spec.gas:
        identity["the edges and the schedule"] = [f"{spec.gas.gathers}, {spec.gas.scatters}, async: {spec.at_once}"]
    for name, aggregator in spec.aggregators.items():
        reduction = program.aggregators[name].reduction
        built_in = reduction.name if isinstance(reduction, BuiltIn) else ""
        parts = built_in, _shape(aggregator.kind.stored), aggregator.identity, aggregator.sticky
        identity[f"aggregator {name!r}"] = [_digest(_canonical(parts))]
    settings = {name: getattr(program, name) for name in ("direction", "missing_source", "missing_target")}
    for name, value in (settings | parameters_of(program)).items():
        identity[f"parameter {name!r}"] = [_brief(value)]
    return identity | dict(_users_code(spec))


def _users_code(spec: Spec) -> Iterator[tuple[str, list[str]]]:
    """This package's own code is left out, so that a later release can continue."""
    program = spec.program
    roots = [*spec.functions(), *(getattr(type(program), name) for name in _CALLED_BY_THE_ENGINE)]
    functions = [
        function
        for function in code.reachable(program, roots)
        if not Path(function.__code__.co_filename).is_relative_to(code.PACKAGE_ROOT)
    ]
    if {function.__module__.partition(".")[0] for function in functions} == {"pyarrow"}:
        return  # a built-in algorithm, and what it calls
    yield "the program's code", _spellings(functions)
    for function in functions:
        read = code.attributes_read(type(program), code.names_in(function))
        read = {name: value for name, value in read.items() if name not in ("aggregators", *parameters_of(program))}
        for name, value in (read | code.values_read(function)).items():
            if not isinstance(value, ModuleType) and not code.as_function(value):
                yield f"{name} in {function.__name__}", [_brief(value)]
    if lambdas := [code.code_key(each.__code__) for each in functions if each.__name__ == "<lambda>"]:
        yield "the program's lambdas", [_digest(repr(lambdas))]  # the source of one is its whole line
    for cls in spec.classes:
        if not isinstance(program, cls) and (methods := [*filter(None, map(code.as_function, vars(cls).values()))]):
            yield f"class {cls.__qualname__}", _spellings([each for each in methods if each.__name__[:2] != "__"])


def _spellings(functions: list[FunctionType]) -> list[str]:
    """Unlike bytecode, source stays the same under another version of Python."""
    bytecode = _digest(repr([code.code_key(function.__code__) for function in functions]))
    try:
        sources = [ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(each.__code__)))) for each in functions]
    except (OSError, SyntaxError):
        return [bytecode]
    return [bytecode, _digest("\n".join(sources))]


def block_print(job: Job, block: Block, records: Sequence[Any]) -> tuple[int, int]:
    """Sums of hashes of the loaded vertices and edges. Their totals do not depend on how the graph is split."""
    topology, types = block.topology, job.spec.graph
    own = hashes(topology.ids)
    vertices = scramble(own + _value_hashes(types.vertex, block.input_values, len(own)))
    return int(vertices.sum()), sum(_edge_print(layer, types.edge) for layer in block.layers)


def _edge_print(topology: Topology, kind: ValueType) -> int:
    sources = np.repeat(scramble(hashes(topology.ids)), np.diff(topology.offsets))
    edges = scramble(sources + hashes(topology.targets)[topology.slots])
    edges = scramble(edges + _value_hashes(kind, topology.filled_values(), len(edges)))
    if topology.incoming is not None:
        edges = scramble(edges + topology.incoming)
    return int(edges.sum())


def _value_hashes(kind: ValueType | None, column: pa.Array | None, count: int) -> Array:
    if kind is None or column is None:
        return np.zeros(count, np.uint64)
    hashed = np.zeros(count, np.uint64)
    valid, present = column.is_valid().to_numpy(zero_copy_only=False), column.drop_null()
    if column.type in (INT.stored, FLOAT.stored):
        hashed[valid] = hashes(present.view(INT.stored))
    else:
        hashed[valid] = hashes(pa.array(map(_canonical, nullable(kind).to_python(present)), pa.large_string()))
    return hashed


def _shape(arrow: pa.DataType) -> str:
    return str(arrow).replace("large_", "")


def _brief(value: Any) -> str:
    text = _canonical(value)
    return text if len(text) <= 60 else _digest(text)


def _digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _canonical(value: Any, within: tuple[int, ...] = ()) -> str:
    """Like repr, but whole, and the same in every process."""
    if id(value) in within:
        return "..."
    within = (*within, id(value))
    if isinstance(value, (np.ndarray, np.generic)):
        return _canonical(value.tolist(), within)
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(_canonical(pair, within) for pair in value.items())) + "}"
    if isinstance(value, (set, frozenset)):
        return "{" + ", ".join(sorted(_canonical(item, within) for item in value)) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(_canonical(item, within) for item in value) + "]"
    if isinstance(value, (type, FunctionType, ModuleType)):
        return value.__name__
    if hasattr(value, "__dict__") and not isinstance(value, Enum) and not code.is_users_class(type(value)):
        try:  # what a library's object would pickle is all that there is to it
            return _canonical(value.__reduce_ex__(4), within)
        except Exception:
            return type(value).__name__
    if isinstance(value, Iterator):
        return _canonical(list(copy.copy(value)), within) if hasattr(value, "__length_hint__") else "an iterator"
    if hasattr(value, "__dict__") and not isinstance(value, Enum):
        return type(value).__name__ + _canonical(vars(value), within)
    return re.sub(r" at 0x[0-9a-f]+>", ">", repr(value))
