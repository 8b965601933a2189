"""The ALGORITHM argument: a built-in algorithm or a user's program, with its parameters as flags."""

from __future__ import annotations

import dataclasses
import difflib
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_type_hints

import click

from pregel_dataflow.annotations import Table
from pregel_dataflow.cli.parameters import LabelsPath, PairsPath, Parameter
from pregel_dataflow.errors import PregelError, ProgramError
from pregel_dataflow.model.program import Program

if TYPE_CHECKING:
    from pregel_dataflow.api.graph import Graph
    from pregel_dataflow.api.result import Result
    from pregel_dataflow.api.rows import Rows

_SHARED_WITH_RUN = ("seed", "max_supersteps")
_YIELDING = {"--exchange", "--ports", "--profile", "--timestamp", "--node-label", "--relationship-type", "--sheet"}
"""A program's parameter may take one of these flags, as scripts rely on. Our own option has a second spelling."""


@dataclass(frozen=True)
class Algorithm:
    name: str
    target: Callable[..., Any]
    """A subclass of Program, or a function `(graph, ..., **run_options) -> Result`."""
    given: list[tuple[Parameter, Any]] = field(default_factory=list)

    def arguments(self, graph: Graph) -> dict[str, Any]:
        return {parameter.name: parameter.value(words, graph._types.id) for parameter, words in self.given}

    def run(self, graph: Graph, **run_options: Any) -> Result:
        from pregel_dataflow.api.run import run

        if isinstance(self.target, type):
            return run(self.program(graph), graph, **run_options)
        arguments = {name: _read(x, graph) for name, x in self.arguments(graph).items()}
        found = self.target(graph, **arguments, **run_options)
        result: Result = found.result if isinstance(found, float) else found  # type: ignore[attr-defined]
        return result

    def named(self, result: Result) -> Rows:
        """Renames a lone column `value` after the algorithm, so that it can stand beside other properties."""
        return result.rename(value=self.target.__name__) if list(result._typed().parts) == ["value"] else result

    def program(self, graph: Graph) -> Program[Any, Any]:
        arguments = self.arguments(graph)
        try:
            program: Program[Any, Any] = self.target(**arguments)
        except Exception as error:
            raise ProgramError(f"cannot make {self.target.__name__}: {type(error).__name__}: {error}") from error
        return program

    def parameters(self, taken: set[str]) -> Iterator[Parameter]:
        """Yields the parameters that become flags.

        One whose flag is `taken` by the command gets the prefix `--param-`.
        """
        is_class = isinstance(self.target, type)
        for name, parameter in list(inspect.signature(self.target).parameters.items())[0 if is_class else 1 :]:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if (name in _SHARED_WITH_RUN and not is_class) or self._annotation(parameter) == Table | None:
                continue
            word = name.strip("_").replace("_", "-")
            flag = f"--param-{word}" if f"--{word}" in taken else f"--{word}"
            by_default = type(parameter.default) if type(parameter.default) in (int, float, bool, str) else Any
            yield Parameter(name, flag, self._annotation(parameter) or by_default, parameter.default)

    def _annotation(self, parameter: inspect.Parameter) -> Any:
        """Resolves just this annotation, since the class may have others that only a type checker can resolve."""
        if parameter.annotation is parameter.empty:
            return None
        owners = (cls for cls in getattr(self.target, "__mro__", ()) if parameter.name in inspect.get_annotations(cls))
        names = vars(sys.modules[next(owners, self.target).__module__])
        try:
            return get_type_hints(types.SimpleNamespace(__annotations__={"it": parameter.annotation}), names)["it"]
        except NameError as error:
            raise ProgramError(f"cannot read the annotation of {self.name}'s {parameter.name}: {error}") from error


def _read(given: Any, graph: Graph) -> Any:
    """Returns the table in the file that an argument names. Any other argument stays as it is."""
    if not isinstance(given, LabelsPath | PairsPath):
        return given
    from pregel_dataflow.cli import tables

    return tables.labels_in(given, graph) if isinstance(given, LabelsPath) else tables.pairs_in(given, graph)


def built_in() -> list[str]:
    """Returns the names of the built-in algorithms as the command spells them, without importing their modules."""
    return [name.replace("_", "-") for name in import_module("pregel_dataflow.algorithms").__all__]


def _built_in_function(name: str) -> Any:
    return getattr(import_module("pregel_dataflow.algorithms"), name.replace("-", "_"))


def resolve(name: str) -> Algorithm:
    path, _, member = name.rpartition(":")
    if path.endswith(".py") or name.endswith(".py"):
        return Algorithm(name, _from_file(Path(name), None) if name.endswith(".py") else _from_file(Path(path), member))
    known = built_in()
    if (spelled := name.replace("_", "-").lower()) in known:
        return Algorithm(spelled, _built_in_function(spelled))
    close = difflib.get_close_matches(spelled, known, 1)
    advice = f"Did you mean {close[0]}?" if close else f"Give file.py:Class or one of {', '.join(known)}"
    raise PregelError(f"there is no algorithm {name!r}. {advice}")


def _from_file(path: Path, member: str | None) -> Callable[..., Any]:
    module = _execute(path)
    own = {name: value for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__}
    programs = [name for name, value in own.items() if isinstance(value, type) and issubclass(value, Program)]
    if member is None and len(programs) == 1:
        member = programs[0]
    target: Any = getattr(module, member or "", None)
    if inspect.isfunction(target) or (isinstance(target, type) and issubclass(target, Program)):
        return target
    problem = f"{path} has no program {member!r}" if member else f"name the program, as in {path}:Class"
    raise PregelError(f"{problem}. Its subclasses of Program: {', '.join(programs) or 'none'}")


def _execute(path: Path) -> types.ModuleType:
    import cloudpickle

    if not path.is_file():
        raise PregelError(f"there is no file {path}")
    path = path.resolve()
    # The module does not take the file's own name, which may be that of a library, as with random.py.
    module = types.ModuleType(f"pregel_program_{path.stem.replace('.', '_')}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))
    before = set(sys.modules)
    try:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else str(path)
        raise ProgramError(f"cannot load {place}: {type(error).__name__}: {error}") from error
    # Workers have neither this file nor the modules that it imports from its folder, so they are pickled by value.
    for loaded in [module, *(sys.modules[name] for name in set(sys.modules) - before)]:
        if Path(getattr(loaded, "__file__", None) or "").parent == path.parent:
            cloudpickle.register_pickle_by_value(loaded)
    return module


class AlgorithmCommand(click.Command):
    """A command whose first argument is ALGORITHM. Its function gets `algorithm`, with the parameters filled in."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.insert(0, click.Argument(["algorithm"]))

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *ctx.meta.get("options", ())]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [param for param in super().get_params(ctx) if isinstance(param, click.Option)]
        takes_value = {flag: not option.is_flag for option in options for flag in option.opts + option.secondary_opts}
        if (name := _first_argument(args, takes_value)) is None:
            return super().parse_args(ctx, args)
        algorithm = ctx.meta["algorithm"] = resolve(name)
        parameters = list(algorithm.parameters(set(takes_value) - _YIELDING))
        ctx.meta["options"] = [parameter.option() for parameter in parameters]
        rest = super().parse_args(ctx, args)
        words = [(parameter, ctx.params.pop(parameter.key)) for parameter in parameters]
        given = [(parameter, word) for parameter, word in words if word not in (None, ())]
        ctx.params["algorithm"] = dataclasses.replace(algorithm, given=given)
        return rest

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        algorithm, own = ctx.meta.get("algorithm"), ctx.meta.pop("options", ())
        if algorithm:
            with formatter.section(algorithm.name):
                formatter.write_text(_summary(algorithm.target))
                if own:
                    formatter.write_paragraph()
                    formatter.write_dl([option.get_help_record(ctx) for option in own])
        else:
            with formatter.section("Algorithms"):
                formatter.write_dl([(name, _summary(_built_in_function(name))) for name in built_in()])
        super().format_options(ctx, formatter)


def _summary(target: Callable[..., Any]) -> str:
    return " ".join((inspect.getdoc(target) or "").split("\n\n")[0].split())


def _first_argument(args: list[str], takes_value: dict[str, bool]) -> str | None:
    words = iter(args)
    for word in words:
        if not word.startswith("-"):
            return word
        if "=" not in word and word != "--" and takes_value.get(word, True):
            next(words, None)
    return None
