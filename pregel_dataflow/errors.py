"""Errors and warnings that users can catch."""


class PregelError(Exception):
    """Base of all errors that this package raises on purpose. The message names the cause."""


class GraphError(PregelError, ValueError):
    """The input is not a usable graph."""


class ProgramError(PregelError):
    """The vertex program is wrong, or raised."""


class CompileError(ProgramError):
    """The program cannot run as machine code, and `compile=True` demands that it does."""


class PregelWarning(UserWarning):
    """Base of all warnings of this package."""


class CompileWarning(PregelWarning):
    """The program runs interpreted, which gives the same answer more slowly."""


class ConvergenceWarning(PregelWarning):
    """The run stopped at its cap with work left."""
