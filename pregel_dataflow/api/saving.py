"""Writes and opens the folder of a saved graph."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from pregel_dataflow.api.manifests import ENTRY, Manifests, Save
from pregel_dataflow.cluster.interface import Cluster
from pregel_dataflow.errors import GraphError, PregelError, first_line
from pregel_dataflow.io.files import spark_url
from pregel_dataflow.io.places import TABLE, needs_spark, spark_cause
from pregel_dataflow.io.writing import is_for_spark
from pregel_dataflow.model.described import describe
from pregel_dataflow.model.spec import GraphTypes
from pregel_dataflow.plan.block_set import BlockSet
from pregel_dataflow.plan.lineage import GraphOperation, Plan
from pregel_dataflow.plan.opened import damaged, open_blocks, replaced
from pregel_dataflow.plan.place import Place
from pregel_dataflow.spark import files
from pregel_dataflow.spark.failures import loss_in, may_be_loss
from pregel_dataflow.spark.files import Contents
from pregel_dataflow.spark.session import active_session
from pregel_dataflow.spark.tables import from_arrow
from pregel_dataflow.storage import saved
from pregel_dataflow.storage.block import Block
from pregel_dataflow.storage.build import Builder
from pregel_dataflow.storage.facts import count_hubs
from pregel_dataflow.storage.ids import Placement
from pregel_dataflow.storage.lookup import Lookup
from pregel_dataflow.storage.saved import Manifest
from pregel_dataflow.storage.tables import is_connect_frame


def require_storable(types: GraphTypes) -> None:
    for role, kind in (("edges", types.edge), ("vertices", types.vertex)):
        try:
            kind and describe(kind)
        except TypeError:
            raise GraphError(
                f"a saved graph holds no pickles, but the values of these {role} are of type {kind}. "
                "Declare their type in the program, select() other fields, or give them as columns of a table"
            ) from None


@dataclass(frozen=True)
class Folder:
    path: str
    session: Any = None
    """The SparkSession through which the path is reached, or None for a path on this machine."""
    overwrite: bool = False

    @staticmethod
    def for_writing(path: str, overwrite: bool, session: Any) -> Folder:
        """Returns the folder to save to. Raises at once if something is in the way."""
        if not path or path.startswith(TABLE):
            raise PregelError(f"a graph is saved to a folder, not to {path or 'an empty path'}")
        folder = (
            Folder(path, session or active_session(), overwrite)
            if is_for_spark(path)
            else Folder(_here(path), None, overwrite)
        )
        with folder._saving():
            folder.manifests.require_vacant(overwrite)
        return folder

    @staticmethod
    def for_reading(path: str, session: Any) -> Folder:
        """Returns the folder to read. As for other files, a path that is not on this machine is read through Spark."""
        if needs_spark(path) or (session and not os.path.exists(_here(path))):
            return Folder(path, session or active_session())
        return Folder(_here(path))

    @property
    def files(self) -> files.Files:
        if self.session is None:
            return files.LocalFiles()
        return (
            files.FrameFiles(self.session)
            if is_connect_frame(self.session)
            else files.with_credentials(self.session, self.path)
        )

    @cached_property
    def manifests(self) -> Manifests:
        return Manifests(self.files, self.path)

    def holds_graph(self) -> bool:
        """Whether the folder holds a saved graph, or a part of one."""
        with suppress(Exception):  # it may be a file or a glob, and their readers will say what is wrong
            return not self.path.startswith(TABLE) and any(map(ENTRY.fullmatch, self.manifests.names()))
        return False

    def open(self, session: Any = None, with_labels: bool = False) -> Open:
        """Returns the operation that reads the graph. Raises for a property graph, unless `with_labels`."""
        try:
            names, name, text = self.manifests.newest()
        except Exception as error:  # each file system raises its own errors
            raise GraphError(f"there is no saved graph to read in {self.path}: {spark_cause(error)}") from None
        if name is None and any(map(ENTRY.fullmatch, names)):
            raise GraphError(f"the saved graph {self.path} is partial: it has no manifest, so saving it never ended")
        if name is None:
            raise GraphError(
                f"there is no saved graph in {self.path}" + "; use read_graph for other files" * bool(names)
            )
        try:
            manifest = Manifest.from_bytes(text)
        except saved.Newer as newer:
            raise GraphError(
                f"the saved graph {self.path} has format {newer}; upgrade pregel-dataflow to read it"
            ) from None
        except Exception as error:
            raise damaged(self.path, f"{name} cannot be read: {first_line(error)}") from None
        if manifest.catalog and not with_labels:
            raise GraphError(
                f"{self.path} is a saved PropertyGraph. Open it with read_property_graph, whose project gives a Graph"
            )
        found = Open(self, manifest, self.session or session)
        if manifest.folder not in names and found.is_current() and manifest.folder not in self.manifests.names():
            raise damaged(self.path, f"its folder {manifest.folder} is missing")
        return found

    def save(self, blocks: BlockSet, weighted: bool, doubt: str, catalog: dict[str, Any] | None = None) -> None:
        """Saves the blocks. After an error the path is unchanged, but an interrupt may come once they are published."""
        is_new = self.session is None and not os.path.exists(self.path)
        with self._saving():
            save = Save(self.manifests, self.overwrite)
            try:
                manifest = self._write_graph(blocks, save.chunks, weighted, doubt)
                save.publish(replace(manifest, catalog=catalog).to_bytes())
            except BaseException as error:
                if not save.is_published():
                    with suppress(Exception):
                        save.remove_own()
                        if is_new:
                            os.rmdir(self.path)
                    if isinstance(error, Exception):
                        save.require_first()  # a later save may have caused the error, by removing our chunks
                    raise
                if not isinstance(error, Exception):
                    raise
        save.remove_older()

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except PregelError:
            raise
        except Exception as error:  # each file system raises its own errors
            raise PregelError(f"cannot save a graph to {self.path}: {spark_cause(error)}") from error

    def _write_graph(self, blocks: BlockSet, name: str, weighted: bool, doubt: str) -> Manifest:
        self._write_chunks(blocks, folder := self.manifests.path(name))
        digests = self._read_back(self.manifests.files.contents(folder), blocks.placement.blocks)
        builder, placed_by, edges = blocks.builder, blocks.placement.partitioner, sum(x.edges for x in blocks.facts)
        lookup = placed_by.described() if isinstance(placed_by, Lookup) else None
        layout = builder.split_hubs, count_hubs(blocks.facts), lookup
        return Manifest(
            builder.types, builder.directed, weighted, doubt, placed_by is None, edges, name, digests, *layout
        )

    def _write_chunks(self, blocks: BlockSet, folder: str) -> None:
        cluster, chunks = blocks.cluster, partial(_chunks, blocks.adjacency().reader)
        target = folder if bool(self.session) == cluster.remote else _shares_disk(cluster) and spark_url(folder)
        if target:
            return blocks.using(True, lambda sources: cluster.write_chunks(chunks, sources, target), "save the graph")
        parts = blocks.collect(lambda records: list(chunks(records)), True)
        if self.session:
            return files.write_chunks(from_arrow(_table([x for part in parts for x in part]), self.session), folder)
        for index, part in enumerate(parts):
            files.LocalFiles().write_chunks(folder, index, part)

    def _read_back(self, contents: Contents, blocks: int) -> list[list[int]]:
        seals = saved.seals(contents.small_chunks)
        digests = [digest for _, digest, _ in seals]
        total = [sum(column) for column in zip(saved.digest(chunk for *_, chunk in seals), *digests, strict=True)]
        if [block for block, *_ in seals] != list(range(blocks)) or total != contents.digest:
            raise PregelError(
                f"{blocks} blocks were written to {self.path}, but not all can be read back. "
                "It must be one folder for all hosts, as on HDFS, an object store or a shared mount"
            )
        return digests


def _here(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _chunks(reader: Callable[[Any], Block], records: Sequence[Any]) -> Iterator[bytes]:
    return saved.chunks_of(reader(records))


def _table(chunks: Sequence[bytes]) -> pa.Table:
    return pa.table({files.COLUMN: pa.chunked_array([[chunk] for chunk in chunks], pa.binary())})


def _shares_disk(cluster: Cluster) -> bool:
    session = cluster.session
    return bool(session) and not is_connect_frame(session) and session.conf.get("spark.master").startswith("local")


def _unknown(id: Any) -> int:
    raise AssertionError("the partitioner of a saved graph is not saved, so its blocks are placed anew")


@dataclass(frozen=True, eq=False)
class Open(GraphOperation):
    """The operation that reads a saved graph."""

    folder: Folder
    manifest: Manifest
    session: Any

    @property
    def inputs(self) -> Sequence[Plan]:
        return ()

    @property
    def places(self) -> Sequence[Place]:
        return [Place.on(self.session)] if self.session else []

    @property
    def details(self) -> str:
        return self.folder.path

    @cached_property
    def placement(self) -> Placement:
        manifest = self.manifest
        partitioner = Lookup.from_description(manifest.lookup) if manifest.lookup else _unknown
        return Placement(len(manifest.blocks), None if manifest.hashed else partitioner, manifest.types.id)

    def is_current(self) -> bool:
        _, _, text = self.folder.manifests.newest()
        return self.manifest.folder.encode() in text

    def load(self, place: Place) -> BlockSet:
        try:
            return self._load(place)
        except Exception:
            if self.is_current():
                raise
        raise replaced(self.folder.path)

    def _load(self, place: Place) -> BlockSet:
        manifest, path, cluster = self.manifest, self.folder.path, place.cluster(self.manifest.edges)
        chunks, mounted = self.folder.manifests.path(manifest.folder), None
        if path.startswith("file:") or (self.folder.session is None and (not cluster.remote or _shares_disk(cluster))):
            mounted = files.local_path(chunks)
        if manifest.folder not in self.folder.manifests.names():
            raise damaged(path, f"its folder {manifest.folder} is missing")
        builder = Builder(manifest.types, self.placement, manifest.directed, True, {}, split_hubs=manifest.split_hubs)
        try:
            return open_blocks(cluster, builder, manifest, path, mounted, partial(self._chunks, chunks))
        except Exception as error:
            if not may_be_loss(error) or loss_in(error):
                raise
            raise damaged(path, spark_cause(error)) from error

    def _chunks(self, folder: str) -> Any:
        try:
            if self.folder.session:
                return files.read_chunks(self.folder.session, folder)
            return _table(list(files.LocalFiles().read_chunks(folder)))
        except Exception as error:
            raise damaged(self.folder.path, spark_cause(error)) from None
