"""Pregel vertex programs in plain Python, compiled and run on Spark."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pregel_dataflow.errors import (
    CheckpointError,
    CheckpointWarning,
    CompileError,
    CompileWarning,
    ConvergenceWarning,
    GraphError,
    InputWarning,
    PatternError,
    PregelError,
    PregelWarning,
    ProgramError,
)
from pregel_dataflow.model.gas_program import GasEdge, GasProgram, GasVertex
from pregel_dataflow.model.program import Edge, EdgeValue, Program, Step, Vertex, VertexId

if TYPE_CHECKING:
    from pregel_dataflow import algorithms, testing, toolkit
    from pregel_dataflow.api.comparison import compare
    from pregel_dataflow.api.estimating import estimate
    from pregel_dataflow.api.graph import Graph
    from pregel_dataflow.api.matches import Matches
    from pregel_dataflow.api.phases import Phases
    from pregel_dataflow.api.platform import check_platform
    from pregel_dataflow.api.property_files import read_property_graph
    from pregel_dataflow.api.property_graph import PropertyGraph
    from pregel_dataflow.api.reading import open_graph, read_graph
    from pregel_dataflow.api.result import Result
    from pregel_dataflow.api.rows import Rows
    from pregel_dataflow.api.run import run
    from pregel_dataflow.model.block_program import ActiveBlock, BlockMessages, BlockProgram
    from pregel_dataflow.model.inference import Vector
    from pregel_dataflow.model.reductions import Aggregator, And, Max, Min, Or, Reduction, Sum

__all__ = [
    "ActiveBlock",
    "Aggregator",
    "And",
    "BlockMessages",
    "BlockProgram",
    "CheckpointError",
    "CheckpointWarning",
    "CompileError",
    "CompileWarning",
    "ConvergenceWarning",
    "Edge",
    "EdgeValue",
    "GasEdge",
    "GasProgram",
    "GasVertex",
    "Graph",
    "GraphError",
    "InputWarning",
    "Matches",
    "Max",
    "Min",
    "Or",
    "PatternError",
    "Phases",
    "PregelError",
    "PregelWarning",
    "Program",
    "ProgramError",
    "PropertyGraph",
    "Reduction",
    "Result",
    "Rows",
    "Step",
    "Sum",
    "Vector",
    "Vertex",
    "VertexId",
    "algorithms",
    "check_platform",
    "compare",
    "estimate",
    "open_graph",
    "read_graph",
    "read_property_graph",
    "run",
    "testing",
    "toolkit",
]

# Imported on first use, so that `pregel --help` does not wait for NumPy and Arrow.
_HOMES = {
    "Graph": "api.graph",
    "Matches": "api.matches",
    "Phases": "api.phases",
    "PropertyGraph": "api.property_graph",
    "Result": "api.result",
    "Rows": "api.rows",
    "Vector": "model.inference",
    "check_platform": "api.platform",
    "compare": "api.comparison",
    "estimate": "api.estimating",
    "open_graph": "api.reading",
    "read_graph": "api.reading",
    "read_property_graph": "api.property_files",
    "run": "api.run",
    **dict.fromkeys(("ActiveBlock", "BlockMessages", "BlockProgram"), "model.block_program"),
    **dict.fromkeys(("Aggregator", "And", "Max", "Min", "Or", "Reduction", "Sum"), "model.reductions"),
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f"{__name__}.{name}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
