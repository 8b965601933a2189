"""Looks up a parsed pattern's names in a graph's catalog, and works out which labels and relations each part allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from pregel_dataflow.errors import PatternError
from pregel_dataflow.patterns.catalog import Catalog
from pregel_dataflow.patterns.syntax import EdgePattern, Name, PathPattern, Pattern, VertexPattern


@dataclass(eq=False)
class Variable:
    """A vertex of the pattern. Each vertex of a forbidden part is a variable of its own."""

    tag: str
    """Its name in generated code, which never has the user's text."""
    name: str
    declared: frozenset[int]
    """The labels that the pattern gives it."""
    labels: frozenset[int]
    """Those of them that its edges allow."""
    same_as: Variable | None = None
    """For a named vertex of a forbidden part, the variable of that name."""

    @property
    def original(self) -> Variable:
        return self.same_as or self

    def __str__(self) -> str:
        return f"({self.name})" if self.name else f"(_{self.tag[1:]})"


@dataclass(eq=False)
class Link:
    """An edge of the pattern, or a variable-length part, which is called a walk."""

    tag: str
    syntax: EdgePattern
    left: Variable
    right: Variable
    declared: frozenset[int]
    rightward: frozenset[int]
    """The relations whose edges it matches if they point to the right."""
    leftward: frozenset[int]

    @property
    def name(self) -> str:
        return self.syntax.name.text if self.syntax.name else ""

    @property
    def is_walk(self) -> bool:
        return self.syntax.bounds is not None

    @property
    def bounds(self) -> tuple[int, int | None]:
        return self.syntax.bounds or (1, 1)

    def end(self, left: bool) -> Variable:
        return self.left if left else self.right

    def relations_at(self, left: bool) -> tuple[frozenset[int], frozenset[int]]:
        """Returns the relations of the out-edges and of the in-edges that it matches at its left or right end."""
        return (self.rightward, self.leftward) if left else (self.leftward, self.rightward)

    def shown_from(self, left: bool) -> str:
        outward, inward = (self.syntax.points_right, self.syntax.points_left)[:: 1 if left else -1]
        inside = self.name + "|".join(f":{name.text}" for name in self.syntax.types)
        inside += f"*{self.bounds[0]}..{'' if self.bounds[1] is None else self.bounds[1]}" * self.is_walk
        arrow = "<" * (not outward) + (f"-[{inside}]-" if inside else "--") + ">" * (not inward)
        return f"{self.end(left)}{arrow}{self.end(not left)}"


Element: TypeAlias = Variable | Link


@dataclass
class Path:
    vertices: list[Variable]
    links: list[Link]


@dataclass
class Shape:
    """The variables and links that a match must have, and the paths that it must not have."""

    variables: list[Variable] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    forbidden: list[Path] = field(default_factory=list)
    named: dict[str, Element] = field(default_factory=dict)

    @property
    def all_variables(self) -> list[Variable]:
        return [*self.variables, *(vertex for path in self.forbidden for vertex in path.vertices)]

    @property
    def all_links(self) -> list[Link]:
        return [*self.links, *(link for path in self.forbidden for link in path.links)]


def shape_of(pattern: Pattern, catalog: Catalog, directed: bool) -> Shape:
    """In a graph that is not `directed`, each edge matches either way."""
    resolver = _Resolver(pattern, catalog, directed)
    for path in sorted(pattern.paths, key=lambda path: path.is_forbidden):
        resolver.add(path)
    shape = resolver.shape
    for variable in shape.all_variables:
        variable.labels = variable.declared
    _narrow(catalog, shape.links)
    for forbidden in shape.forbidden:
        for variable in forbidden.vertices:
            variable.labels &= variable.original.labels
        _narrow(catalog, forbidden.links)
    return shape


class _Resolver:
    def __init__(self, pattern: Pattern, catalog: Catalog, directed: bool) -> None:
        self._pattern, self._catalog, self._directed, self.shape = pattern, catalog, directed, Shape()
        self._variables = self._links = 0

    def add(self, path: PathPattern) -> None:
        vertices = [self._variable(vertex, path.is_forbidden) for vertex in path.vertices]
        links = [self._link(edge, *vertices[at : at + 2]) for at, edge in enumerate(path.edges)]
        if not path.is_forbidden:
            self.shape.links += links
        elif any(vertex.same_as for vertex in vertices):
            self.shape.forbidden.append(Path(vertices, links))
        else:
            raise self._pattern.error(path.at, "a forbidden part must name a vertex of a part that is not forbidden")

    def _variable(self, vertex: VertexPattern, is_forbidden: bool) -> Variable:
        labels = self._numbers(vertex.labels, self._catalog.labels_named, len(self._catalog.labels))
        name = vertex.name.text if vertex.name else ""
        known = self.shape.named.get(name)
        if isinstance(known, Link):
            raise self._pattern.error(vertex.at, f"{name!r} is already the name of an edge")
        if known and not is_forbidden:
            known.declared &= labels
            return known
        if name and is_forbidden and not known:
            remedy = "Leave the name out, to forbid any such vertex"
            raise self._pattern.error(vertex.at, f"{name!r} occurs only in a forbidden part. {remedy}")
        self._variables += 1
        variable = Variable(f"v{self._variables}", name, labels, labels, known)
        if not is_forbidden:
            self.shape.variables.append(variable)
            self.shape.named |= {name: variable} if name else {}
        return variable

    def _link(self, edge: EdgePattern, left: Variable, right: Variable) -> Link:
        if not self._directed:
            edge = EdgePattern(edge.at, edge.name, edge.types, True, True, edge.bounds)
        relations = self._numbers(edge.types, self._catalog.relations_named, len(self._catalog.relations))
        rightward, leftward = (relations if x else frozenset() for x in (edge.points_right, edge.points_left))
        self._links += 1
        link = Link(f"e{self._links}", edge, left, right, relations, rightward, leftward)
        if edge.name and self.shape.named.setdefault(edge.name.text, link) is not link:
            raise self._pattern.error(edge.name.at, f"{link.name!r} is already in use, and an edge needs its own name")
        return link

    def _numbers(self, names: Sequence[Name], look_up: Callable[[str], frozenset[int]], count: int) -> frozenset[int]:
        found = frozenset[int]()
        for name in names:
            try:
                found |= look_up(name.text)
            except PatternError as error:
                raise self._pattern.error(name.at, str(error)) from None
        return found or frozenset(range(count))


def _narrow(catalog: Catalog, links: Sequence[Link]) -> None:
    """Drops the labels and relations that cannot be part of any match, until there are no more to drop."""
    sources, targets = [x.source for x in catalog.relations], [x.target for x in catalog.relations]
    before = None
    while before != (before := [(x.left.labels, x.right.labels) for x in links]):
        for link in links:
            left, right = link.left, link.right
            if not link.is_walk:
                link.rightward = frozenset(
                    x for x in link.rightward if sources[x] in left.labels and targets[x] in right.labels
                )
                link.leftward = frozenset(
                    x for x in link.leftward if targets[x] in left.labels and sources[x] in right.labels
                )
            if link.bounds[0]:
                left.labels &= {sources[x] for x in link.rightward} | {targets[x] for x in link.leftward}
                right.labels &= {targets[x] for x in link.rightward} | {sources[x] for x in link.leftward}
