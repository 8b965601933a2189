"""Turns the parameters of an algorithm or a program into command-line flags."""

from __future__ import annotations

import ast
import enum
import inspect
import types
from collections import abc
from dataclasses import dataclass
from typing import Any, Literal, Union, get_args, get_origin

import click

from pregel_dataflow.annotations import Labels, Pairs, Table
from pregel_dataflow.model.program import VertexId

_COLLECTIONS = (list, tuple, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable, abc.Set)
_MAPPINGS = (dict, abc.Mapping)
_SCALARS: dict[Any, click.ParamType[Any]] = {int: click.INT, float: click.FLOAT, bool: click.BOOL, str: click.STRING}


class LabelsPath(str):
    """The path of a table of labels that has not been read yet."""


class PairsPath(str):
    """The path of a table of pairs that has not been read yet."""


@dataclass(frozen=True)
class Parameter:
    """A parameter and its flag. The flag's text is converted only once the graph is read and its id type is known."""

    name: str
    flag: str
    annotation: Any
    default: Any

    @property
    def key(self) -> str:
        return f"parameter_{self.name}"

    def option(self) -> click.Option:
        required = self.default is inspect.Parameter.empty
        note = "" if required or self.default is None else f"Default: {self.default!r}."
        if self._choices() == [bool]:
            return click.Option([f"{self.flag}/--no-{self.flag[2:]}", self.key], default=None, help=note)
        forms = [_metavar(choice) for choice in self._choices()]
        several = any(_container(choice) for choice in self._choices())
        return click.Option(
            [self.flag, self.key],
            required=required,
            multiple=several,
            metavar=" | ".join(dict.fromkeys(forms)),
            help=f"Repeat for several. {note}" if several else note,
        )

    def value(self, given: Any, id_type: Any) -> Any:
        """Converts the flag's text to the first type in the annotation that accepts it. Mappings are tried first."""
        if isinstance(given, bool):
            return given
        words = given if isinstance(given, tuple) else (given,)
        failure = None
        for choice in sorted(self._choices(), key=lambda choice: _container(choice) not in _MAPPINGS):
            try:
                return _convert(choice, words, id_type)
            except click.BadParameter as error:
                failure = error
        assert failure
        raise click.BadParameter(failure.message, param_hint=self.flag)

    def _choices(self) -> list[Any]:
        union = get_origin(self.annotation) in (Union, types.UnionType)
        return (
            [choice for choice in get_args(self.annotation) if choice not in (type(None), Table)]
            if union
            else [self.annotation]
        )


def _container(annotation: Any) -> Any:
    origin = get_origin(annotation) or annotation
    return origin if origin in (*_COLLECTIONS, *_MAPPINGS) else None


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) or (Any, Any)


def _metavar(annotation: Any) -> str:
    if _container(annotation) in _MAPPINGS:
        return "=".join(map(_metavar, _members(annotation)))
    if _container(annotation):
        return _metavar(_members(annotation)[0])
    if get_origin(annotation) is Literal:
        return f"[{'|'.join(map(str, get_args(annotation)))}]"
    if annotation in (Labels, Pairs):
        return "PATH"
    return "ID" if annotation is VertexId else _SCALARS[annotation].name.upper() if annotation in _SCALARS else "VALUE"


def _convert(annotation: Any, words: tuple[str, ...], id_type: Any) -> Any:
    container, members = _container(annotation), _members(annotation)
    if container is None:
        if len(words) > 1:
            raise click.BadParameter("give it once")
        return _scalar(annotation, words[0], id_type)
    if container in _MAPPINGS:
        pairs = [word.rpartition("=") for word in words]
        if not all(equals for _, equals, _ in pairs):
            raise click.BadParameter(f"write each as {_metavar(annotation)}")
        return {_scalar(members[0], key, id_type): _scalar(members[1], value, id_type) for key, _, value in pairs}
    # Only numbers are split at commas, since a string may hold one.
    if members[0] in (int, float) or (members[0] is VertexId and id_type.python is int):
        words = tuple(part for word in words for part in word.split(","))
    fixed = container is tuple and get_args(annotation) and ... not in members
    if fixed and len(words) != len(members):
        raise click.BadParameter(f"it takes {len(members)} values, not {len(words)}")
    items = [_scalar(members[position if fixed else 0], word, id_type) for position, word in enumerate(words)]
    return container(items) if container in (list, set, frozenset) else tuple(items)


def _scalar(annotation: Any, word: str, id_type: Any) -> Any:
    if annotation is VertexId:
        from pregel_dataflow.model import ids

        try:
            return ids.from_text(id_type, word)
        except (ValueError, TypeError, OverflowError):
            raise click.BadParameter(f"the graph's ids are {ids.name_of(id_type)}s, and {word!r} is not one") from None
    if annotation in (Labels, Pairs):
        return LabelsPath(word) if annotation is Labels else PairsPath(word)
    if annotation in _SCALARS:
        return _SCALARS[annotation].convert(word, None, None)
    if get_origin(annotation) is Literal:
        named = {str(choice): choice for choice in get_args(annotation)}
    elif isinstance(annotation, enum.EnumMeta):
        named = dict(annotation.__members__)
    else:
        try:
            return ast.literal_eval(word)
        except (ValueError, SyntaxError):
            return word
    return named[click.Choice(list(named)).convert(word, None, None)]
