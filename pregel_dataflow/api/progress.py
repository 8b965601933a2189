"""Shows how a run is going."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pregel_dataflow.stats import SuperstepStats

Progress = Callable[[SuperstepStats], object]


@contextmanager
def reporter(progress: bool | Progress, name: str) -> Iterator[Progress]:
    if progress is not True:
        yield progress or (lambda _: None)
        return
    from tqdm.auto import tqdm

    with tqdm(desc=name, bar_format="{desc}: superstep {n} [{elapsed}]{postfix}") as bar:

        def show(step: SuperstepStats) -> None:
            bar.set_postfix_str(f"{step.active_vertices:,} active, {step.messages_sent:,} messages", refresh=False)
            bar.update(step.superstep + 1 - bar.n)

        yield show
