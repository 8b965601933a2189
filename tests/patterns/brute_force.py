"""Random patterns on random multigraphs, and a matcher that tries everything. It shares no code with the package."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

import pyarrow as pa

import pregel_dataflow as pregel

_MOST_TRIES = 20_000


class Thing(SimpleNamespace):
    """A vertex or an edge. It is equal only to itself, and a property that it lacks is None."""

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    def __getattr__(self, name):
        return None


@dataclass
class World:
    vertices: list
    edges: list
    labels: list
    """It is empty for a plain graph."""
    relations: list
    directed: bool = True

    def graph(self, table=lambda rows: rows, **layout):
        def of(things, **kinds):
            return table(pa.table({name: pa.array([getattr(x, name) for x in things], kinds[name]) for name in kinds}))

        kinds = {"A": pa.int64(), "B": pa.string(), "C": pa.int32(), None: pa.int64()}
        listed = [vertex for vertex in self.vertices if vertex.is_listed]
        if not self.labels:
            edges = of(self.edges, src=pa.int64(), dst=pa.int64(), w=pa.int64(), ref=pa.string())
            vertices = of(listed, id=pa.int64(), x=pa.int64())
            columns = {"edge_value": ["w", "ref"], "vertex_value": ["x"]}
            return pregel.Graph(edges, vertices, directed=self.directed, split_hubs=3, **columns, **layout)
        vertices, edges = {}, {}
        for label in self.labels:
            own = {} if label == "C" else {"x": pa.int64()}
            vertices[label] = of([x for x in listed if x.label == label], id=kinds[label], **own)
        for type, a, b in self.relations:
            own = [x for x in self.edges if (x.type, x.source.label, x.target.label) == (type, a, b)]
            rows = of(own, src=kinds[a], dst=kinds[b], w=pa.int64(), ref=pa.string())
            edges.setdefault(type, []).append((rows, a, b))
        return pregel.PropertyGraph(vertices, edges, **layout)


def random_world(draw):
    labels = draw.choice([[], [], ["A"], ["A", "B"], ["A", "B"], ["A", "B", "C"]])
    vertices = []
    for label in labels or [None]:
        for id in draw.sample(range(-2, 4), draw.randint(2, 6 // max(len(labels), 1))):
            x = None if label == "C" else draw.choice([None, 0, 1, 2])
            vertices.append(Thing(id=str(id) if label == "B" else id, label=label, x=x, is_listed=True))
    kinds = list(itertools.product("ST", labels, labels))
    relations = [("S", "A", "A"), ("T", labels[-1], "A"), *draw.sample(kinds, len(kinds) // 2)] if labels else []
    relations, edges = list(dict.fromkeys(relations)), []
    for number in range(draw.randint(4, 11)):
        type, a, b = draw.choice(relations or [(None, None, None)])
        source, target = (draw.choice([x for x in vertices if x.label == label]) for label in (a, b))
        own = {"w": draw.choice([None, 1, 2, 3, 4]), "ref": f"r{number}"}
        edges.append(Thing(type=type, source=source, target=target, src=source.id, dst=target.id, **own))
    if draw.random() < 0.3:  # only an edge names this vertex
        edges[0].target.x, edges[0].target.is_listed = None, False
    return World(vertices, edges, labels, relations, directed=bool(labels) or draw.random() < 0.7)


@dataclass
class Link:
    name: str
    left: str
    right: str
    arrow: str
    types: list
    bounds: tuple | None

    def __str__(self):
        least, most = self.bounds or (1, 1)
        inside = (
            self.name
            + "|".join(f":{x}" for x in self.types)
            + f"*{least}..{'' if most is None else most}" * bool(self.bounds)
        )
        return {">": "-[{}]->", "<": "<-[{}]-", "-": "-[{}]-"}[self.arrow].format(inside)


@dataclass
class Question:
    labels: dict
    links: list
    forbidden: list = field(default_factory=list)
    """Paths, each a list of links. A vertex whose name begins with _ is written without it."""
    where: list = field(default_factory=list)
    along: dict = field(default_factory=dict)
    distinct: str | None = None
    shortest: bool = False

    @property
    def pattern(self):
        def vertex(name):
            labels = "|".join(self.labels.get(name, ()))
            return f"({'' if name.startswith('_') else name}{':' * bool(labels)}{labels})"

        parts = [vertex(x.left) + str(x) + vertex(x.right) for x in self.links]
        parts += [vertex(x) for x in self.variables if not any(x in (y.left, y.right) for y in self.links)]
        parts += [
            "!" + vertex(path[0].left) + "".join(str(x) + vertex(x.right) for x in path) for path in self.forbidden
        ]
        return ", ".join(parts)

    @property
    def variables(self):
        return [name for name in self.labels if not name.startswith("_")]

    @property
    def arguments(self):
        names = ", ".join([*self.variables, *(link.name for link in self.links)])
        return {
            "where": eval(f"lambda {names}: {' and '.join(self.where)}") if self.where else None,
            "along": {name: eval(text) for name, text in self.along.items()},
            "distinct": self.distinct,
            "shortest": self.shortest,
        }


def random_question(draw, world):
    names, count = list("abcd"[: draw.choice([1, 2, 2, 3, 3, 3, 4, 4])]), itertools.count()
    question = Question({}, [], distinct=draw.choice([None, None, None, "edges", "vertices"]))

    def label(name):
        question.labels[name] = (
            draw.sample(world.labels, draw.randint(1, min(2, len(world.labels))))
            if world.labels and draw.random() < 0.3
            else []
        )
        return name

    def link(left, right, may_walk):
        types = draw.choice([[], [], ["S"], ["T"], ["S", "T"]]) if world.labels else []
        bounds = draw.choice([(1, 2), (0, 2), (2, 2), (1, 3), (0, 0), (1, None), (0, None), (2, None)])
        made = Link(
            f"e{next(count)}",
            left,
            right,
            draw.choice(">><-"),
            types,
            bounds if may_walk and draw.random() < 0.25 else None,
        )
        if made.bounds and made.bounds[1] is None and (made.arrow == "-" or not world.directed):
            made.bounds = made.bounds[0], 2  # trying all such trails would take long
        if draw.random() < (0.5 if made.bounds else 0.1):
            pairs = ["lambda e, f: (e.w or 0) < (f.w or 0)", "lambda e, f: e != f"] * bool(made.bounds)
            question.along[made.name] = draw.choice(["lambda e: e.w != 2", *pairs])
        return made

    for at, name in enumerate(map(label, names)):
        if at and draw.random() < 0.92:
            question.links.append(link(*draw.sample([name, draw.choice(names[:at])], 2), True))
    for _ in range(draw.choice([0, 0, 1, 1, 2])):
        question.links.append(
            link(draw.choice(names), draw.choice(names), sum(bool(x.bounds) for x in question.links) < 2)
        )
    for _ in range(draw.choice([0, 0, 0, 1, 2])):
        stops = [draw.choice([*names, f"_{next(count)}"]) for _ in range(draw.choice([2, 2, 3]))]
        stops[draw.randrange(len(stops))] = draw.choice(names)
        stops = [label(x) if x.startswith("_") else x for x in stops]
        question.forbidden.append([link(a, b, True) for a, b in itertools.pairwise(stops)])
    walks, edges = ([x for x in question.links if bool(x.bounds) == is_walk] for is_walk in (True, False))
    question.shortest = bool(walks) and (
        draw.random() < 0.3 or (any(x.bounds[1] is None for x in walks) and not question.distinct)
    )

    for _ in range(draw.choice([0, 1, 1, 2, 3])):
        a, b = draw.choice(names), draw.choice(names)
        tests = [f"{a} != {b}", f"str({a}.id) <= str({b}.id)", f"{a}.id in (1, '1', 2)", f"({a} == {b} or {b}.id != 0)"]
        if not any(question.labels[x] == ["C"] for x in (a, b)):
            tests += [f"{a}.x is None", f"{a}.x is not None and {b}.x is not None and {a}.x <= {b}.x", f"{a}.x == 1"]
        tests += [f"{a}.label != {b}.label"] * bool(world.labels)
        for e, f in [(draw.choice(edges).name, draw.choice(edges).name)] if edges else []:
            tests += [f"{e}.w is not None and 1 < {e}.w <= 3", f"{e}.ref <= {f}.ref", f"{e} != {f}", f"{e}.w != {a}.id"]
            tests += [f"{e}.src == {a}.id"] * world.directed + [f"{e}.type == 'S'"] * bool(world.labels)
        for p in [draw.choice(walks).name] if walks else []:
            tests += [f"len({p}) != 2", f"sum(x.w or 0 for x in {p}) < 5", f"(not {p} or {p}[0].ref <= {p}[-1].ref)"]
        question.where.append(draw.choice(tests))
    return question


def _hops(world, link, vertex):
    for edge in world.edges:
        if not link.types or edge.type in link.types:
            forward, backward = (link.arrow != other or not world.directed for other in "<>")
            ends = {edge.target} if forward and edge.source is vertex else set()
            yield from ((edge, end) for end in ends | ({edge.source} if backward and edge.target is vertex else set()))


def _walks(world, question, link, start, shortest):
    """Returns the edges and the vertices of each walk from `start`."""
    test = eval(question.along.get(link.name, "lambda e: True"))
    (least, most), found, walks, seen = link.bounds or (1, 1), [], [([], [start])], set()
    for length in range(len(world.edges) + least + 1 if most is None else most + 1):
        ends = {vertices[-1] for _, vertices in found}
        found += [x for x in walks if length >= least and not (shortest and x[1][-1] in ends)]
        if shortest and length >= least:  # a walk that ends as an earlier one did can lead to nothing shorter
            walks = [x for x in walks if (*x[0][-1:], x[1][-1]) not in seen]
            seen |= {(*edges[-1:], vertices[-1]) for edges, vertices in walks}
        walks = [
            ([*edges, edge], [*vertices, end])
            for edges, vertices in walks
            for edge, end in _hops(world, link, vertices[-1])
            if (test(edge) if test.__code__.co_argcount == 1 else not edges or test(edges[-1], edge))
            if shortest
            or most is not None
            or (edge not in edges if question.distinct == "edges" else not edges or vertices[-1] not in vertices[:-1])
        ]
    return found


def matches(world, question):
    """Returns each match as a dict by the names of its variables, or None if there might be too many to try."""
    where, found = question.arguments["where"], []
    forbidden = [link for path in question.forbidden for link in path]
    walks = {
        (link.name, start): _walks(
            world, question, link, start, bool(link.bounds) and (question.shortest or link in forbidden)
        )
        for link in [*question.links, *forbidden]
        for start in world.vertices
    }

    def choices(name, chosen):
        return (
            [chosen[name]]
            if name in chosen
            else [x for x in world.vertices if x.label in (question.labels[name] or [x.label])]
        )

    def exists(path, chosen):
        ends = set(choices(path[0].left, chosen))
        for link in path:
            ends = {x[-1] for start in ends for _, x in walks[link.name, start]} & set(choices(link.right, chosen))
        return bool(ends)

    if math.prod(sum(len(walks[x.name, start]) for start in world.vertices) for x in question.links) > _MOST_TRIES:
        return None
    for vertices in itertools.product(*(choices(name, {}) for name in question.variables)):
        chosen = dict(zip(question.variables, vertices, strict=True))
        if any(exists(path, chosen) for path in question.forbidden):
            continue
        ways = [
            [x for x in walks[link.name, chosen[link.left]] if x[1][-1] is chosen[link.right]]
            for link in question.links
        ]
        for taken in itertools.product(*ways):
            used = {
                None: [],
                "edges": [edge for edges, _ in taken for edge in edges],
                "vertices": [*vertices, *(vertex for _, passed in taken for vertex in passed[1:-1])],
            }[question.distinct]
            match = chosen | {
                x.name: edges if x.bounds else edges[0] for x, (edges, _) in zip(question.links, taken, strict=True)
            }
            if len(set(used)) == len(used) and (not where or where(**match)):
                found.append(match)
    return found


def check(seed, table=lambda rows: rows, questions=3, compile=False, **options):
    """Compares the count, a count by vertex and some columns of a few random patterns. Returns how many matched."""
    draw = random.Random(seed)
    world, total = random_world(draw), 0
    with world.graph(table, partitions=draw.choice([1, 2, 3])) as graph:
        for _ in range(questions):
            question = random_question(draw, world)
            while (expected := matches(world, question)) is None:
                question = random_question(draw, world)
            found = graph.match(question.pattern, **question.arguments, compile=compile, **options)
            about = f"seed {seed}: {question.pattern} {question}"
            assert found.count() == len(expected), about

            by = draw.choice(question.variables)
            counts = Counter()
            for id, count in found.count_by(by).to_list():
                counts[str(id[1]) if isinstance(id, tuple) else str(id)] += count
            assert counts == Counter(str(match[by].id) for match in expected), about

            columns = [(name, "id") for name in question.variables] + [(x.name, "ref") for x in question.links]
            columns += [(name, "label") for name in question.variables if world.labels]
            columns += [(name, "x") for name in question.variables if question.labels[name] != ["C"]]
            columns = draw.sample(columns, draw.randint(1, min(3, len(columns))))
            rows = found.select(*(f"{name}.{column}" for name, column in columns)).to_list()
            wanted = [[_cell(match[name], column) for name, column in columns] for match in expected]
            assert Counter(tuple(map(str, row)) for row in rows) == Counter(tuple(map(str, x)) for x in wanted), about
            total += len(expected)
    return total


def _cell(thing, column):
    return [getattr(edge, column) for edge in thing] if isinstance(thing, list) else getattr(thing, column)
