"""Messages that are Spark Columns: `triplets`, `aggregateMessages` and the Pregel builder."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Self

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pregel_dataflow.errors import GraphError
from pregel_dataflow.graphframes._loaded import Loaded
from pregel_dataflow.graphframes._storage import Latest
from pregel_dataflow.graphframes._tables import ACTIVE, column, expression, require_count, struct_of

_MESSAGE = "_pregel_msg_"


def triplets(loaded: Loaded) -> DataFrame:
    edges = loaded.edges.select(struct_of(loaded.edges.columns).alias("edge"))
    for end in ("src", "dst"):
        edges = _with_end(edges, loaded.vertices, end, F.col("edge")[end])
    return edges.select("src", "edge", "dst")


def _with_end(edges: DataFrame, vertices: DataFrame, end: str, id: Column) -> DataFrame:
    return edges.join(vertices.select(struct_of(vertices.columns).alias(end)), id == F.col(end).id)


def aggregate_messages(
    loaded: Loaded,
    aggCol: Sequence[Column | str],
    sendToSrc: Sequence[Column | str],
    sendToDst: Sequence[Column | str],
    **_: Any,
) -> DataFrame:
    """Both ends get their messages from one pass over the triplets."""
    messages = []
    for end, parts in (("src", sendToSrc), ("dst", sendToDst)):
        if parts:
            message = F.struct(*map(expression, parts)) if parts[1:] else expression(parts[0])
            messages.append((F.col(end).id, message))
    return _sent(triplets(loaded), messages, "MSG").groupBy("id").agg(*map(expression, aggCol))


def _sent(triplets: DataFrame, messages: Sequence[tuple[Column, Column]], name: str) -> DataFrame:
    """Returns a row of `id` and message, for each triplet and each pair of receiver and message."""
    if len(messages) == 1:
        return triplets.select(messages[0][0].alias("id"), messages[0][1].alias(name))
    # A union shows the type that Spark finds for all messages together, even for structs whose fields differ in name.
    first, *others = (_sent(triplets, [message], name) for message in messages)
    for other in others:
        first = first.union(other)
    id_type, kind = (field.dataType for field in first.schema)
    pairs = [F.struct(id.cast(id_type).alias("id"), message.cast(kind).alias(name)) for id, message in messages]
    return triplets.select(F.explode(F.array(*pairs)).alias("sent")).select("sent.*")


class Pregel:
    """GraphFrames' builder of Pregel loops, with the same methods. `GraphFrame.pregel` gives one.

    Each iteration is a Spark query. A vertex program does the same work many times faster.
    """

    def __init__(self, graph: Any) -> None:
        self._loaded: Loaded = getattr(graph, "_impl", graph)
        self._iterations = 10
        self._columns: list[tuple[str, Column, Column]] = []
        self._messages: list[tuple[str, Column]] = []
        self._aggregate: Column | None = None
        self._initial_active = self._next_active = F.lit(True)
        self._stops_without_messages = self._stops_without_active = self._skips_inactive = False
        self._edge_columns = self._loaded.edges.columns

    @staticmethod
    def msg() -> Column:
        """A message in `aggMsgs`, and their aggregate in an update. That is null if no message has come."""
        return F.col(_MESSAGE)

    @staticmethod
    def src(colName: str) -> Column:
        return F.col(f"src.{colName}")

    @staticmethod
    def dst(colName: str) -> Column:
        return F.col(f"dst.{colName}")

    @staticmethod
    def edge(colName: str) -> Column:
        return F.col(f"edge.{colName}")

    def setMaxIter(self, value: int) -> Self:
        self._iterations = require_count("maxIter", int(value))
        return self

    def withVertexColumn(self, colName: str, initialExpr: Column, updateAfterAggMsgsExpr: Column) -> Self:
        if colName in ("id", _MESSAGE, ACTIVE):
            raise GraphError(f"a new column of the vertices cannot be named {colName}")
        self._columns.append((colName, expression(initialExpr), expression(updateAfterAggMsgsExpr)))
        return self

    def sendMsgToSrc(self, msgExpr: Column) -> Self:
        self._messages.append(("src", expression(msgExpr)))
        return self

    def sendMsgToDst(self, msgExpr: Column) -> Self:
        self._messages.append(("dst", expression(msgExpr)))
        return self

    def aggMsgs(self, aggExpr: Column) -> Self:
        self._aggregate = expression(aggExpr)
        return self

    def setEarlyStopping(self, value: bool) -> Self:
        self._stops_without_messages = bool(value)
        return self

    def setStopIfAllNonActiveVertices(self, value: bool) -> Self:
        self._stops_without_active = bool(value)
        return self

    def setSkipMessagesFromNonActiveVertices(self, value: bool) -> Self:
        self._skips_inactive = bool(value)
        return self

    def setInitialActiveVertexExpression(self, value: Column) -> Self:
        self._initial_active = expression(value)
        return self

    def setUpdateActiveVertexExpression(self, value: Column) -> Self:
        self._next_active = expression(value)
        return self

    def required_edge_columns(self, col_name: str, *col_names: str) -> Self:
        self._edge_columns = list(dict.fromkeys(["src", "dst", col_name, *col_names]))
        return self

    def required_src_columns(self, col_name: str, *col_names: str) -> Self:
        """This changes nothing, since Spark leaves out the columns that no message reads."""
        return self

    required_dst_columns = required_src_columns

    def setCheckpointInterval(self, value: int) -> Self:
        """This changes nothing."""
        return self

    def setUseLocalCheckpoints(self, value: bool) -> Self:
        """This changes nothing."""
        return self

    def setIntermediateStorageLevel(self, storage_level: Any) -> Self:
        """This changes nothing."""
        return self

    def run(self) -> DataFrame:
        if not (self._columns and self._messages and self._aggregate is not None):
            raise GraphError("Pregel needs withVertexColumn, aggMsgs, and sendMsgToSrc or sendMsgToDst")
        vertices, storage = self._loaded.vertices, self._loaded.storage
        own = [column(name) for name in vertices.columns]
        initial = {ACTIVE: self._initial_active} | {name: first for name, first, _ in self._columns}
        updates = {ACTIVE: self._next_active} | {name: update for name, _, update in self._columns}

        def with_columns(frame: DataFrame, columns: dict[str, Column]) -> DataFrame:
            # Each iteration needs new aliases. Spark 3.5 takes a reused one for the old column, and skips it.
            return frame.select(*own, *(values.alias(name) for name, values in columns.items()))

        edges = self._loaded.edges.select(
            F.col("src").alias("edge_src"),
            F.col("dst").alias("edge_dst"),
            *[struct_of(self._edge_columns).alias("edge")] * self._mentions(r"\bedge\b"),
        )
        with storage.cached(edges.repartition("edge_src")) as edges, Latest(storage) as latest, Latest(storage) as mail:
            state = latest.store(with_columns(vertices, initial))
            for _ in range(self._iterations):
                received = self._sent_by(state, edges).groupBy("id").agg(self._aggregate.alias(_MESSAGE))
                if self._stops_without_messages and (received := mail.store(received)).isEmpty():
                    break
                state = latest.store(with_columns(state.join(received, "id", "left"), updates))
                if self._stops_without_active and state.filter(ACTIVE).isEmpty():
                    break
            mail.release()
        return state

    def _sent_by(self, state: DataFrame, edges: DataFrame) -> DataFrame:
        """As in GraphFrames, targets are joined only if a message needs more of them than their ids."""
        if self._mentions(r"(?<![.\['])\bdst\b(?!`?(\.`?id\b|\['?id'?\]))"):
            triplets = _with_end(_with_end(edges, state, "src", F.col("edge_src")), state, "dst", F.col("edge_dst"))
            if self._skips_inactive:
                triplets = triplets.filter(F.col("src")[ACTIVE] | F.col("dst")[ACTIVE])
        else:
            senders = state.filter(ACTIVE) if self._skips_inactive else state
            triplets = _with_end(edges, senders, "src", F.col("edge_src"))
            triplets = triplets.withColumn("dst", F.struct(F.col("edge_dst").alias("id")))
        messages = [(F.col(end).id, message) for end, message in self._messages]
        return _sent(triplets, messages, _MESSAGE).filter(self.msg().isNotNull())

    def _mentions(self, pattern: str) -> bool:
        """Whether a message has this in its text, which is all that a client of Spark Connect can see of a Column."""
        return any(re.search(pattern, str(message).removeprefix("Column<'"), re.I) for _, message in self._messages)
