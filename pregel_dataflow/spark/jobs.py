"""Names and cancels jobs, on classic Spark and through Connect."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from pregel_dataflow.blocks.tables import is_connect_frame
from pregel_dataflow.spark.failures import plain_error

_DESCRIPTION = "spark.job.description"


@contextmanager
def jobs(session: Any, label: str) -> Iterator[Callable[[], object]]:
    """Yields what cancels this thread's jobs within. Leaving by an error or an interrupt does so too."""
    tag = f"pregel-{uuid.uuid4()}"
    with ExitStack() as stack:
        if is_connect_frame(session):
            cancel = partial(session.interruptTag, tag)
            session.addTag(tag)
            stack.callback(session.removeTag, tag)
        else:
            context = session.sparkContext
            cancel = partial(context.cancelJobsWithTag, tag)
            stack.callback(context.setLocalProperty, _DESCRIPTION, context.getLocalProperty(_DESCRIPTION))
            context.setLocalProperty(_DESCRIPTION, label)
            context.addJobTag(tag)
            stack.callback(context.removeJobTag, tag)
        try:
            yield cancel
        except BaseException as error:
            cancel()
            if plain := plain_error(error):
                raise plain from None
            raise
