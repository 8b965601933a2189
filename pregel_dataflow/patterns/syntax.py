"""Parses a pattern, as GQL, Cypher and GraphFrames write it."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyparsing as pp

from pregel_dataflow.errors import PatternError

MOST_CHARACTERS = 4_000
MOST_VERTICES = 32
"""This counts each pair of parentheses, so a variable counts as often as it is written."""
MOST_EDGES = 16

_HINTS = {
    r"\{\s*\w+\s*:": "A pattern holds no properties; test them in where=, as in where=lambda a: a.name == 'Ann'",
    r"(?i)(match|where|return)\b": "Give just the pattern. Conditions go in where=, and columns in select()",
}


class Name(NamedTuple):
    text: str
    at: int
    """Its position in the pattern's text."""


@dataclass(frozen=True)
class VertexPattern:
    at: int
    name: Name | None
    labels: tuple[Name, ...]


@dataclass(frozen=True)
class EdgePattern:
    at: int
    name: Name | None
    types: tuple[Name, ...]
    points_right: bool
    points_left: bool
    """An edge that may point either way has both of these."""
    bounds: tuple[int, int | None] | None
    """The least and the most edges of a variable-length part, or None for a single edge."""
    is_range: bool = False
    """Whether the bounds are written as a range, even if they are equal."""


@dataclass(frozen=True)
class PathPattern:
    """`edges[i]` lies between `vertices[i]` and `vertices[i + 1]`."""

    at: int
    vertices: tuple[VertexPattern, ...]
    edges: tuple[EdgePattern, ...]
    is_forbidden: bool


@dataclass(frozen=True)
class Pattern:
    text: str
    paths: tuple[PathPattern, ...]

    def error(self, at: int, message: str) -> PatternError:
        """Returns an error that shows the pattern's line, with a caret under that position."""
        start, end = self.text.rfind("\n", 0, at) + 1, (self.text + "\n").index("\n", at)
        line = "".join(letter if letter.isprintable() else " " for letter in self.text[start:end])
        return PatternError(f"{message}\n    {line}\n    {' ' * (at - start)}^")


def parse(text: str, as_motif: bool = False) -> Pattern:
    """A motif of GraphFrames is not planned, so it may have any number of edges. Its names may begin with a digit."""
    if not isinstance(text, str):
        raise PatternError(f"a pattern is a string, as in '(a)-->(b)', not a {type(text).__name__}")
    if len(text) > MOST_CHARACTERS:
        raise PatternError(f"a pattern may have {MOST_CHARACTERS:,} characters, and this one has {len(text):,}")
    try:
        pattern = Pattern(text, tuple(_grammar(as_motif).parse_string(text)))
    except pp.ParseBaseException as error:
        at = min(error.loc, len(text))
        hints = [hint for start, hint in _HINTS.items() if re.match(start, text[at:])]
        raise Pattern(text, ()).error(at, ". ".join([error.msg.replace("Expected", "expected"), *hints])) from None
    vertices = [vertex for path in pattern.paths for vertex in path.vertices]
    edges = [edge for path in pattern.paths for edge in path.edges]
    for found, most, what in ((edges, MOST_EDGES, "edges"), (vertices, MOST_VERTICES, "vertices")):
        if len(found) > most and not as_motif:
            raise pattern.error(found[most].at, f"a pattern may have {most} {what}, and this one has {len(found)}")
    for edge in edges:
        if edge.bounds and edge.bounds[1] is not None and edge.bounds[0] > edge.bounds[1]:
            raise pattern.error(edge.at, "the lower bound of this part is above its upper bound")
    return pattern


@functools.cache
def _grammar(as_motif: bool) -> pp.ParserElement:
    """In pyparsing, `a - b` means that b must follow once a has matched. That puts an error where the fault is."""

    def sign(text: str) -> pp.ParserElement:
        return pp.Suppress(text).set_name(repr(text))

    def name() -> pp.ParserElement:
        word = pp.Regex((r"\w+" if as_motif else r"[^\W\d]\w*") + r"|`(?:[^`]|``)+`").set_name("a name")
        return word.set_parse_action(lambda _, at, found: [[Name(_unquoted(found[0]), at)]])

    number = pp.Regex(r"[0-9]{1,9}(?![0-9])").set_name("a number of up to 9 digits")
    labels = pp.Group(sign(":") - name() + pp.ZeroOrMore(sign("|") - pp.Opt(sign(":")) + name()))
    head = pp.Opt(name()("name")) + pp.Opt(labels("labels"))
    vertex = (sign("(") - head + sign(")")).set_parse_action(_vertex).set_name("a vertex, such as (a) or (:Label)")

    starred = (
        pp.Literal("*")("star") + pp.Opt(number("least")) + pp.Opt(pp.Literal("..")("to") + pp.Opt(number("most")))
    )
    braced = sign("{") - pp.Opt(number("least"), "0") + pp.Opt(pp.Literal(",")("to") + pp.Opt(number("most")))
    start = pp.Literal("<")("left") - sign("-") | sign("-")
    middle = sign("[") - head + pp.Opt(starred) + sign("]") + sign("-") | sign("-")
    edge = start + pp.Opt(middle) + pp.Opt(pp.Literal(">")("right")) + pp.Opt(braced + pp.Literal("}")("brace"))
    edge.set_parse_action(_edge)

    first = pp.Literal("!")("not") - vertex | vertex
    path = (first.set_name(vertex.name) + pp.ZeroOrMore(edge - vertex)).set_parse_action(_path)
    separator, end = pp.Suppress(pp.one_of(", ;")), pp.StringEnd().set_name("an edge, a comma or the end")
    return (path + pp.ZeroOrMore(separator + ~end - path) + pp.Opt(separator) + end).parse_with_tabs()


def _unquoted(word: str) -> str:
    return word[1:-1].replace("``", "`") if word.startswith("`") else word


def _start(text: str, at: int) -> int:
    return len(text) - len(text[at:].lstrip())


def _head(found: Any) -> tuple[Name | None, tuple[Name, ...]]:
    return found["name"][0] if "name" in found else None, tuple(name for (name,) in found.get("labels", ()))


def _vertex(text: str, at: int, found: Any) -> VertexPattern:
    return VertexPattern(_start(text, at), *_head(found))


def _edge(text: str, at: int, found: Any) -> EdgePattern:
    if "star" in found and "brace" in found:
        raise pp.ParseFatalException(text, _start(text, at), "this part has bounds both after * and in braces")
    bounds, least = None, int(found.get("least", 1))
    if "star" in found or "brace" in found:
        is_exact = "least" in found and "to" not in found
        bounds = least, least if is_exact else int(found["most"]) if "most" in found else None
    left, right = "left" in found, "right" in found
    return EdgePattern(_start(text, at), *_head(found), right or not left, left or not right, bounds, "to" in found)


def _path(text: str, at: int, found: Any) -> PathPattern:
    parts = list(found)[1:] if "not" in found else list(found)
    return PathPattern(_start(text, at), tuple(parts[::2]), tuple(parts[1::2]), "not" in found)
