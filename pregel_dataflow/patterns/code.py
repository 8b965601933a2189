"""The source of a pattern's program as it is being written, with the pieces that all its methods share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from pregel_dataflow.model.composites import Record, tuple_of
from pregel_dataflow.model.containers import ListOf
from pregel_dataflow.model.types import INT, Nullable, ValueType
from pregel_dataflow.patterns.catalog import WHOLE
from pregel_dataflow.patterns.expressions import Slot
from pregel_dataflow.patterns.planning import Plan
from pregel_dataflow.patterns.query import Test
from pregel_dataflow.patterns.shape import Link, Variable


def listed(items: Iterable[object]) -> str:
    """Returns the source of a tuple of these."""
    return f"({''.join(f'{item}, ' for item in items).rstrip()})"


def key_of(slots: Sequence[object]) -> str:
    """Returns the source of a dict's key. One slot needs no tuple."""
    return str(slots[0]) if len(slots) == 1 else listed(slots)


def row_type(slots: Iterable[Slot]) -> ValueType:
    """A row is a count, and then its slots."""
    return tuple_of(INT, *(slot.kind for slot in slots))


class Code:
    """Each message goes over a channel, which says what it is for. It has a list of rows for each channel.

    All but one of those are empty. In the methods, `state` is the vertex's value and `edges` are its edges.
    """

    def __init__(self, plan: Plan, layouts: Mapping[Hashable, Sequence[Slot] | None]) -> None:
        """`layouts` has the slots in the rows of each channel, or None for one without rows."""
        self.plan, self.query, self.expressions, self.layouts = plan, plan.query, plan.query.expressions, layouts
        self.channels = {channel: number for number, channel in enumerate(layouts)}
        self.lines: list[str] = []
        self._depth = 0

    @property
    def message_type(self) -> ValueType:
        fields: dict[str, ValueType] = {"channel": INT, "sender": self.query.catalog.types.id, "hops": INT}
        for channel, slots in self.layouts.items():
            fields |= {} if slots is None else {f"rows{self.channels[channel]}": ListOf(row_type(slots))}
        return Record(tuple(fields), tuple(fields.values()))

    def add(self, *lines: str) -> None:
        self.lines += ["    " * self._depth + line for line in lines]

    def open(self, line: str) -> None:
        """Begins a compound statement, which lasts until the end of the enclosing `block`."""
        self.add(f"{line}:")
        self._depth += 1

    @contextmanager
    def block(self, *lines: str) -> Iterator[None]:
        depth = self._depth
        for line in lines:
            self.open(line)
        yield
        self._depth = depth

    def skip_unless(self, *tests: Test | str) -> None:
        for test in tests:
            self.add(f"if not ({test if isinstance(test, str) else test.source}): continue")

    def message(self, channel: Hashable, rows: str = "", hops: str = "0") -> str:
        lists = [rows if each == channel else "[]" for each, slots in self.layouts.items() if slots is not None]
        return listed([self.channels[channel], "vertex.id", hops, *lists])

    def open_messages(self, channel: Hashable) -> str:
        """Opens a loop over the messages of a channel. Returns the source of a message's rows."""
        self.open("for message in messages")
        self.skip_unless(f"message.channel == {self.channels[channel]}")
        return f"message.rows{self.channels[channel]}"

    def open_edges(
        self, link: Link, at_left: bool, slots: Iterable[Slot], positions: str = "range(len(edges))"
    ) -> None:
        """Opens a loop over those of the vertex's edges that match the link at one end, and binds these slots."""
        self.open(f"for at in {positions}")
        self.add("edge = edges[at]")
        (outs, ins), count = link.relations_at(at_left), len(self.query.catalog.relations)

        def among(relations: frozenset[int]) -> str:
            if len(relations) in (0, count):
                return str(bool(relations))
            return " or ".join(f"edge.value[0] == {relation}" for relation in sorted(relations))

        self.skip_unless(among(outs) if outs == ins else f"({among(ins)}) if edge.incoming else ({among(outs)})")
        if any(self.query.catalog.relations[x].source == self.query.catalog.relations[x].target for x in outs & ins):
            self.skip_unless("not edge.incoming or edge.target != vertex.id")  # a loop is there twice, but is one edge
        tested = {slot for test in self.query.own_tests[link] for slot in test.slots}
        self._bind_edge(tested)
        self.skip_unless(*self.query.own_tests[link])
        self._bind_edge(set(slots) - tested)

    def send_along(self, link: Link, at_left: bool, message: str, once: bool, test: Test | None = None) -> None:
        """Sends a message along the edges that match the link, and pass the test.

        With `once`, parallel edges carry it only once.
        """
        self.add("positions = []")
        with self.block():
            self.open_edges(link, at_left, test.slots if test else ())
            if once:
                self.skip_unless("not positions or edges[positions[-1]]._ghost != edge._ghost")
            self.skip_unless(*[test] if test else ())
            self.add("positions.append(at)")
        self.add(f"vertex._send_along(positions, {message})")

    def is_candidate(self, variable: Variable, before: int | None = None) -> str:
        """Returns the test that the vertex has passed the variable's own tests, and all or the first semi-joins."""
        joins = self.plan.semi_joins[:before]
        tests = (f"state.{x.tag} == {sum(join.target is x for join in joins)}" for x in (variable, variable.original))
        return " and ".join(dict.fromkeys(tests))

    def field(self, value: str, kind: ValueType, field: int) -> str:
        """Returns the source of a field of a vertex's or an edge's value."""
        if field == WHOLE:
            return value
        record = kind.inner if isinstance(kind, Nullable) else kind
        assert isinstance(record, Record)
        part = (
            f"{value}[{field}]"
            if record.is_tuple
            else f"getattr({value}, {self.expressions.constant(record.names[field])})"
        )
        return part if record is kind else f"(None if {value} is None else {part})"

    def _bind_edge(self, slots: Iterable[Slot]) -> None:
        sources = {
            "src": "edge.target if edge.incoming else vertex.id",
            "dst": "vertex.id if edge.incoming else edge.target",
            "rank": "rank_of(edges, at)",
            "relation": "edge.value[0]",
        }
        for slot in sorted(slots, key=str):
            kind = self.query.catalog.types.edge
            self.add(
                f"{slot} = {sources[slot.part] if slot.field is None else self.field('edge.value', kind, slot.field)}"
            )


class Rows:
    """Writes the code that collects rows in a local. Those with equal slots become one, if that `merges`."""

    def __init__(self, code: Code, name: str, slots: Sequence[Slot], merges: bool) -> None:
        self._code, self._name, self._slots, self._merges = code, name, slots, merges
        code.add(f"{name} = {'0' if not slots else '{}' if merges else '[]'}")

    def add(self, count: str, values: Sequence[object] = ()) -> None:
        """Adds a row. Its values are by default the slots themselves."""
        name, values = self._name, values or self._slots
        if not self._slots:
            self._code.add(f"{name} += {count}")
        elif self._merges:
            self._code.add(f"{name}_key = {key_of(values)}")
            self._code.add(f"{name}[{name}_key] = {name}.get({name}_key, 0) + {count}")
        else:
            self._code.add(f"{name}.append({listed([count, *values])})")

    def as_list(self, layout: Sequence[Slot]) -> str:
        """Returns the source of the list of rows with these slots. Any others than its own must be bound already."""
        name, row = self._name, listed(["count", *layout])
        if not self._slots:
            return f"[{listed([name, *layout])}]"
        if self._merges:
            return f"[{row} for {key_of(self._slots)}, count in {name}.items()]"
        return name if list(layout) == list(self._slots) else f"[{row} for {listed(['count', *self._slots])} in {name}]"
