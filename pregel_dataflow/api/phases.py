"""Several runs that count as one."""

from __future__ import annotations

import copy
import os
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any, Self

from pregel_dataflow.api.graph import Graph
from pregel_dataflow.api.progress import Progress, reporter
from pregel_dataflow.api.result import Result
from pregel_dataflow.api.run import run
from pregel_dataflow.errors import PregelError
from pregel_dataflow.model.program import Program
from pregel_dataflow.stats import Costs, RunStats, SuperstepStats, by_worker, profile_of

_SUMMED = (
    *(field.name for field in fields(Costs)),
    "load_seconds",
    "compile_seconds",
    "run_seconds",
    "checkpoint_seconds",
)


class Phases:
    """Runs programs in turn with one progress bar, one cap on supersteps and one report. Use it in a `with`.

    The options are those of `run`. Phases after the first keep their checkpoints in folders of their own, within
    `checkpoint_dir`. Once `max_supersteps` has stopped a phase, it is an error to run another.
    """

    def __init__(self, name: str, *, progress: bool | Progress = False, **run_options: Any) -> None:
        self._name, self._options, self._stack = name, run_options, ExitStack()
        self._reporter, self._stats = reporter(progress, name), list[RunStats]()
        self._supersteps, self._compiled, self.converged = 0, True, True

    def __enter__(self) -> Self:
        self._report = self._stack.enter_context(self._reporter)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, program: Program[Any, Any], graph: Graph) -> Result:
        options = dict(self._options)
        if not self.converged:
            cap = f"max_supersteps={options['max_supersteps']}"
            raise PregelError(f"{self._name} reached {cap} in {self._stats[-1].program}, and has no answer yet")
        if self._stats and options.get("max_supersteps"):
            options["max_supersteps"] = max(options["max_supersteps"] - self._supersteps, 0)
        if self._stats and (folder := options.get("checkpoint_dir")):
            options["checkpoint_dir"] = f"{os.fspath(folder).rstrip('/')}/pregel-phase-{len(self._stats) + 1:04}"
        result = run(program, graph, progress=lambda step: self._report(self._counted_on(step)), **options)
        self._stats.append(replace(result.stats, supersteps=list(map(self._counted_on, result.stats.supersteps))))
        self._supersteps += result.supersteps
        self._compiled, self.converged = self._compiled and result.compiled, result.converged
        return result

    def result(self, last: Result, **aggregated: Any) -> Result:
        """Returns the result `last` with the statistics of all phases. Keywords replace its aggregates."""
        whole, (first, *others) = copy.copy(last), self._stats
        totals = {name: sum((getattr(x, name) for x in others), getattr(first, name)) for name in _SUMMED}
        totals["workers"] = by_worker(worker for stats in self._stats for worker in stats.workers)
        if first.profile is not None:
            totals["profile"] = profile_of(each for stats in self._stats for each in stats.profile or ())
        steps = [replace(x, aggregated={}) if others else x for stats in self._stats for x in stats.supersteps]
        whole.stats = replace(first, program=self._name, supersteps=steps, **totals)
        whole.supersteps, whole.compiled, whole.converged = self._supersteps, self._compiled, self.converged
        if aggregated:
            whole.aggregated, whole._aggregates_are_inner = aggregated, False
        return whole

    def _counted_on(self, step: SuperstepStats) -> SuperstepStats:
        """Renumbers a superstep across phases. Only the first phase keeps its trace, as others may use other graphs."""
        return replace(step, superstep=self._supersteps + step.superstep, trace=None) if self._stats else step
