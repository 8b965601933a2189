"""The driver's side of aggregators, and the object that `Program.master` gets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from pregel_dataflow.kernel.blame import blamed
from pregel_dataflow.model.spec import Spec


def identities(spec: Spec) -> dict[str, Any]:
    return {name: each.read_kind.check(each.identity) for name, each in spec.aggregators.items()}


def reduce(spec: Spec, before: Mapping[str, Any], partials: Sequence[Mapping[str, pa.Array]]) -> dict[str, Any]:
    """The aggregates after a superstep, from the blocks' partial results in block order."""
    totals = identities(spec)
    for name, aggregator in spec.aggregators.items():
        kind = aggregator.kind
        values = [kind.to_python(partial[name])[0] for partial in partials if name in partial]
        if aggregator.sticky and before[name] is not None:
            values.insert(0, kind.check(before[name]))
        with blamed(f"aggregator {name!r} failed"):
            for count, value in enumerate(values):
                totals[name] = kind.check(aggregator.combine(totals[name], value)) if count else value
    return totals


def stored(spec: Spec, aggregated: Mapping[str, Any]) -> dict[str, pa.Array]:
    return {name: spec.aggregators[name].kind.to_arrow([value]) for name, value in aggregated.items()}


class MasterStep:
    def __init__(self, spec: Spec, superstep: int, aggregated: dict[str, Any]) -> None:
        self._spec, self._aggregated = spec, aggregated
        self.superstep = superstep
        self.halted = False

    def aggregated(self, name: str) -> Any:
        return self._spec.aggregator(name).read_kind.check(self._aggregated[name])

    def set(self, name: str, value: Any) -> None:
        self._aggregated[name] = self._spec.aggregator(name).read_kind.check(value)

    def halt(self) -> None:
        self.halted = True
