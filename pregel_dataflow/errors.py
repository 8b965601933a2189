"""Errors and warnings that users can catch."""

import difflib
import importlib
import re
from collections.abc import Iterable
from typing import Any

CHANGED_INPUT = "Spark lost a block and read the input again, but got other rows. Save the input to a table first"


class PregelError(Exception):
    """Base of all errors that this package raises on purpose. The message names the cause."""


class GraphError(PregelError, ValueError):
    """The input is not a usable graph."""


class ProgramError(PregelError):
    """The vertex program is wrong, or raised."""


class CompileError(ProgramError):
    """The program cannot run as machine code, and `compile=True` demands that it does."""


class PatternError(PregelError, ValueError):
    """A pattern, or a name that goes with it, is wrong."""


class CheckpointError(PregelError):
    """Checkpoints cannot be written, are all damaged, or belong to another run."""


class PregelWarning(UserWarning):
    """Base of all warnings of this package."""


class InputWarning(PregelWarning):
    """The result is right, but suggests that the input is not the one meant."""


class CompileWarning(PregelWarning):
    """The program runs interpreted, which gives the same answer more slowly."""


class CheckpointWarning(PregelWarning):
    """The newest checkpoint cannot be used, so the run continues from further back. The answer is the same."""


class ConvergenceWarning(PregelWarning):
    """The run stopped at its cap with work left."""


def first_line(error: BaseException) -> str:
    """Returns the line that states the error's cause, without the stack trace that follows it in a Spark error."""
    # This drops the wrapper that a Java future adds.
    text = re.sub(r"(?s)\A.{,200}Exception thrown by job.*?Caused by", "", str(error))
    lines = [line.strip(": ") for line in text.splitlines() if not line.startswith("An error occurred while")]
    return next(iter(lines), type(error).__name__)[:300]


def nearest(name: str, known: Iterable[str]) -> str:
    """Returns a sentence with the known names that are most like this one, or else with the first few."""
    names = list(dict.fromkeys(known))
    alike = difflib.get_close_matches(name.casefold(), {each.casefold() for each in names})
    if close := [each for folded in alike for each in names if each.casefold() == folded]:
        return f"Did you mean {' or '.join(map(repr, close))}?"
    return f"There are {', '.join(map(repr, names[:12])) or 'none'}{' and more' * (len(names) > 12)}."


def extra(module: str, extra: str = "formats") -> Any:
    """Imports an optional dependency. If it is missing, raises an error that names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        name = module.partition(".")[0]
        raise GraphError(f"this needs {name}, which the extra `{extra}` brings: pip install {name}") from None
