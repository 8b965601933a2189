"""Adds up the reports of several blocks, so that the leader of a span gets a few however many blocks there are.

Aggregates are combined along the same tree as messages. So floats get the same digits, whoever combines which part.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import accumulate
from typing import Any

from pregel_dataflow.errors import PregelError
from pregel_dataflow.kernel.blame import blamed
from pregel_dataflow.kernel.combining import halves
from pregel_dataflow.kernel.stage import Report
from pregel_dataflow.model.spec import Spec

_SUMS = "vertices", "edges", "active", "ran", "sent", "posted", "shared_bytes", "requests", "created", "python_calls"


def merged(spec: Spec, reports: Sequence[Report], blocks: int) -> list[Report]:
    """Returns one report for each largest subtree of so many blocks that these reports cover, in their order."""
    reports = sorted(reports, key=lambda report: report.block)
    if not any(report.error or report.trace is not None for report in reports):
        with suppress(PregelError):  # an aggregator that fails here will fail again for the leader
            return [_added_up(spec, some) for some in _subtrees(reports, range(blocks))]
    return reports


def aggregated(spec: Spec, reports: Sequence[Report], name: str, earlier: Sequence[Any] = ()) -> list[Any]:
    """Returns a list of the aggregator's total over a subtree and `earlier`, or an empty one if nothing was given."""
    aggregator = spec.aggregators[name]
    starts = list(accumulate((len(report.seconds) for report in reports), initial=0))

    def combined(values: list[Any]) -> list[Any]:
        return values and [reduce(lambda a, b: aggregator.kind.check(aggregator.combine(a, b)), values)]

    def total(low: int, high: int) -> list[Any]:
        if high - low == 1:
            given = reports[low].aggregates
            return combined(aggregator.kind.to_python(given[name]) if name in given else [])
        middle = bisect_left(starts, halves(range(starts[low], starts[high]))[1].start)
        return combined(total(low, middle) + total(middle, high))

    with blamed(f"aggregator {name!r} failed"):
        return combined([*earlier, *(total(0, len(reports)) if reports else ())])


def _subtrees(reports: Sequence[Report], node: range) -> Iterator[Sequence[Report]]:
    if sum(len(report.seconds) for report in reports) == len(node):
        yield reports
    elif reports:
        for half in halves(node):
            yield from _subtrees([report for report in reports if report.block in half], half)


def _added_up(spec: Spec, reports: Sequence[Report]) -> Report:
    if len(reports) == 1:
        return reports[0]
    line_seconds, totals = Counter[tuple[str, int]](), {x: aggregated(spec, reports, x) for x in spec.aggregators}
    sums: dict[str, Any] = {name: sum(getattr(report, name) for report in reports) for name in _SUMS}
    for report in reports:
        line_seconds.update(report.line_seconds)
    return Report(
        reports[0].block,
        found={name: sum(report.found[name] for report in reports) for name in reports[0].found},
        **sums,
        read_counts=any(report.read_counts for report in reports),
        edges_changed=any(report.edges_changed for report in reports),
        aggregates={name: spec.aggregators[name].kind.to_arrow(total) for name, total in totals.items() if total},
        seconds=[seconds for report in reports for seconds in report.seconds],
        earlier=reports[0].earlier,
        workers=[worker for report in reports for worker in report.workers],
        interpreted_because=next(filter(None, (report.interpreted_because for report in reports)), None),
        line_seconds=dict(line_seconds),
    )
