"""Turns an exception in a user's code into an error that says where it happened."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from pregel_dataflow.errors import PregelError, ProgramError
from pregel_dataflow.model.code import is_users_file


def blame(what: str, error: Exception) -> ProgramError:
    cause = str(error) if isinstance(error, PregelError) else f"{type(error).__name__}: {error}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    blamed = ProgramError("\n".join([f"{what}: {cause}", *"".join(traceback.format_list(frames[-3:])).splitlines()]))
    blamed.__cause__ = error
    return blamed


@contextmanager
def blamed(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise blame(what, error) from error
