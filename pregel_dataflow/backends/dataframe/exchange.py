"""Brings each block's frames to one task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any
from uuid import uuid4

from pregel_dataflow.backends import wire
from pregel_dataflow.backends.dataframe import tasks
from pregel_dataflow.backends.dataframe.store import Kept, Store
from pregel_dataflow.backends.loading import raise_first_error
from pregel_dataflow.backends.shipping import plain_error, shipped
from pregel_dataflow.graph.build import DRIVER
from pregel_dataflow.graph.tables import is_connect_frame


class Exchange:
    def __init__(self, session: Any, store: Store, blocks: int) -> None:
        self.session, self.store = session, store
        # Keys that Spark's hash sends to different partitions, so that no task gets two blocks.
        candidates = session.range(0, 100 * blocks, 1, 1).selectExpr("cast(id as int) key")
        found = dict(candidates.selectExpr(f"pmod(hash(key), {blocks})", "key").collect()) if blocks > 1 else {0: 0}
        self.keys: list[int] = [found[partition] for partition in range(blocks)]

    def every_block(self) -> Any:
        return self.session.createDataFrame([(key, b"") for key in self.keys], tasks.FRAMES)

    def map(self, frame: Any, task: Callable[..., Any]) -> Any:
        return frame.mapInArrow(shipped(task, self.keys), tasks.FRAMES)

    def by_block(self, step: Callable[[int, list[Any]], tasks.Frames], *sources: Any) -> Any:
        united = reduce(lambda a, b: a.union(b), sources)
        together = united.coalesce(1) if len(self.keys) == 1 else united.repartition(len(self.keys), "key")
        return self.map(together, partial(tasks.by_block, step))

    def keep(self, frame: Any) -> tuple[Kept, list[Any]]:
        """Returns the frames for blocks, and the records for the driver."""
        kept = self.store.keep(frame)
        try:
            records = wire.receive(collect(kept.frame.where(f"key = {DRIVER}")))
            raise_first_error(records)
        except BaseException:
            self.store.drop(kept)
            raise
        return kept, records


def for_blocks(kept: Kept) -> Any:
    return kept.frame.where(f"key != {DRIVER}")


def numbered(frame: Any) -> Any:
    """Makes each row a sender of its own, in the rows' order.

    A partition's number would not do: the optimizer may compute it before the rows are spread over tasks.
    """
    return frame.selectExpr("*", "monotonically_increasing_id() sender")


def collect(frame: Any) -> list[bytes]:
    return [bytes(row.frame) for row in frame.collect()]


@contextmanager
def interruptible(session: Any) -> Iterator[None]:
    """Cancels the queries within if this thread is interrupted."""
    tag, connected = f"pregel-{uuid4()}", is_connect_frame(session)
    if connected:
        session.addTag(tag)
    try:
        yield
    except Exception as error:
        if plain := plain_error(error):
            raise plain from None
        raise
    except KeyboardInterrupt:
        if connected:
            session.interruptTag(tag)
        raise
    finally:
        if connected:
            session.removeTag(tag)
