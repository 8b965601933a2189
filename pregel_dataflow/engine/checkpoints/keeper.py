"""Decides when to write a checkpoint, and from which one to continue."""

from __future__ import annotations

import time
import warnings

from pregel_dataflow.backends.contract import BlockExecution, Chunker, Restore
from pregel_dataflow.engine.checkpoints import chunks, identity
from pregel_dataflow.engine.checkpoints.directory import Directory, name_of
from pregel_dataflow.engine.checkpoints.manifest import Manifest
from pregel_dataflow.engine.loop import Barrier
from pregel_dataflow.errors import CheckpointError, CheckpointWarning, first_line
from pregel_dataflow.model.spec import Spec

KEPT = 2
WORK_PER_CHECKPOINT = 20
"""Without a given interval, compute this many times as long as the last checkpoint took."""


class Keeper:
    def __init__(self, spec: Spec, seed: int, execution: BlockExecution, root: str, every: int | None) -> None:
        self.seconds = 0.0
        self._spec, self._execution, self._every = spec, execution, every
        self._directory = Directory(execution.files, root)
        self._directory.require_writable()
        self._identity = identity.of_run(spec, seed, execution.apply(identity.block_print, "identify the graph"))
        self._kept: list[Manifest] = []
        self._due = 0.0

    def require_unused(self) -> None:
        if any(name.endswith(".json") for name in self._directory.entries()):
            raise CheckpointError(
                f"{self._directory.root} holds checkpoints. Continue them with resume=True (--resume), "
                "or name another directory"
            )

    def resume(self, at: Barrier) -> None:
        entries, root = self._directory.entries(), self._directory.root
        damage: list[str] = []
        for superstep in sorted(set(entries.values()), reverse=True):
            if name_of(superstep, ".json") in entries:
                if manifest := self._whole(superstep, damage):
                    self._kept = [manifest]
                    break
            elif name_of(superstep, "-state") in entries:
                damage.append(f"that of superstep {superstep} has no manifest")
        if not self._kept and any(name.endswith(".json") for name in entries):
            raise CheckpointError(f"no checkpoint in {root} is whole: {'; '.join(damage)}")
        if self._kept:
            self._kept[0].restore(self._spec, at)
            self._execution.restore(self._restore(self._kept[0]))
        if damage:
            text = f"continuing from superstep {at.superstep}; of the checkpoints in {root}, {'; '.join(damage)}"
            warnings.warn(text, CheckpointWarning, stacklevel=3)

    def supersteps_until_due(self, at: Barrier) -> int | None:
        return self._every and self._every - at.superstep % self._every

    def offer(self, at: Barrier, last: bool) -> None:
        """Write a checkpoint if one is due, or if the run is about to stop with work left."""
        due = at.superstep % self._every == 0 if self._every else time.monotonic() >= self._due
        if (due or last) and at.has_work:
            started = time.monotonic()
            self._write(at)
            cost = time.monotonic() - started
            self.seconds += cost
            self._due = time.monotonic() + WORK_PER_CHECKPOINT * cost

    def _whole(self, superstep: int, damage: list[str]) -> Manifest | None:
        try:
            manifest = self._directory.read(superstep)
            if differing := identity.differences(manifest.identity, self._identity):
                raise CheckpointError(
                    f"the checkpoints in {self._directory.root} are of another run, which differs in: "
                    + ", ".join(differing)
                )
            self._directory.verify(manifest)
        except CheckpointError:
            raise
        except Exception as error:  # each file system and reader has its own
            damage.append(f"that of superstep {superstep} is damaged ({first_line(error)})")
            return None
        return manifest

    def _write(self, at: Barrier) -> None:
        if len(self._kept) < KEPT:  # a crash, or damage, may have left files in the way
            self._prune()
        folders = self._save(chunks.of_state, name_of(at.superstep, "-state"))
        if at.edges_changed:
            folders |= self._save(chunks.of_edges, name_of(at.superstep, "-edges"))
        elif self._kept:
            folders |= {name: digest for name, digest in self._kept[-1].folders.items() if name.endswith("-edges")}
        manifest = Manifest.of(self._spec, at, self._identity, folders)
        self._directory.files.write(self._directory.path(name_of(at.superstep, ".json")), manifest.to_bytes())
        self._execution.saved(self._restore(manifest))
        self._kept = [*self._kept, manifest][-KEPT:]
        at.edges_changed = False
        self._prune()

    def _save(self, chunker: Chunker, name: str) -> dict[str, list[int]]:
        digest = self._execution.save(chunker, self._directory.path(name))
        self._execution.costs.bytes_written += digest[1]
        return {name: digest}

    def _prune(self) -> None:
        manifests = [name_of(manifest.counts["superstep"], ".json") for manifest in self._kept]
        self._directory.keep_only([*manifests, *(name for manifest in self._kept for name in manifest.folders)])

    def _restore(self, manifest: Manifest) -> Restore:
        return Restore([self._directory.path(name) for name in manifest.folders], chunks.scatter, chunks.gather)
