"""Annotations of an algorithm's parameters, from which the command makes its flags."""

from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    Labels: TypeAlias = Any
    Pairs: TypeAlias = Any
    Table: TypeAlias = Any
else:

    class Labels:
        """Marks a parameter that takes a table whose values are ids. Its flag takes a file."""

    class Pairs:
        """Marks a parameter that takes a table of pairs of ids. Its flag takes a file of edges."""

    class Table:
        """Marks a parameter that takes anything that `Graph` takes as vertices."""
