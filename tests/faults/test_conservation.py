"""Each test breaks a way that data takes. The run must stop, and give no answer."""

import pyarrow as pa
import pytest
from faulty_cluster import FaultyCluster, Killed
from programs import ShortestPaths
from reference import World
from survivor import EDGES, Survivor

import pregel_dataflow as pregel
from pregel_dataflow.cluster import wire
from pregel_dataflow.driver import chunks
from pregel_dataflow.driver.stage_runner import StageRunner
from pregel_dataflow.kernel.mail import Mailbox
from pregel_dataflow.kernel.stage import Report
from pregel_dataflow.kernel.state import State
from pregel_dataflow.spark import files
from pregel_dataflow.storage import batches
from pregel_dataflow.storage.block import EdgeList
from pregel_dataflow.storage.build import Route, VertexList
from pregel_dataflow.storage.conservation import BROKEN

harms = pytest.mark.parametrize("copies", [0, 2], ids=["lost", "repeated"])
VERTICES = [f"v{n}" for n in range(9)]


def stops(error=pregel.PregelError):
    return pytest.raises(error, match=BROKEN)


def run(program=None, runner="local", directed=True, partitions=2, make_graph=pregel.Graph, **options):
    with make_graph(EDGES, VERTICES, directed=directed, partitions=partitions) as graph:
        return pregel.run(program or Survivor(4), graph, runner=runner, compile=False, **options).to_dict()


def run_harmed(is_victim, copies, program=None, **options):
    (cluster := FaultyCluster()).harm(is_victim, copies)
    return run(program, make_graph=cluster.graph, exchange="shuffle", **options)


@harms
@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("kind", [EdgeList, VertexList, Route])
def test_a_record_of_the_load(copies, kind, directed):
    with stops():
        run_harmed(lambda record: isinstance(record, kind), copies, directed=directed)


class Counting(pregel.Program[int, int]):
    combiner = pregel.Sum

    def compute(self, vertex, messages):
        vertex.value += sum(messages)
        if vertex.superstep < 8:
            vertex.send_to_neighbors(1)
        else:
            vertex.vote_to_halt()


RING = [(n, (n + 1) % 12) for n in range(12)]


@harms
@pytest.mark.parametrize("kind", [Mailbox, State])
def test_a_record_of_a_stage_that_is_repeated_after_a_loss(copies, kind):
    class Unlucky(FaultyCluster):
        jobs_so_far = None

        def exchange(self, task, sources, count=None):
            if self.jobs_so_far is not None:
                self.jobs_so_far += 1
            if self.jobs_so_far == 6:
                raise RuntimeError("Checkpoint block rdd_1 not found")
            if self.jobs_so_far == 10:
                self.harm(lambda x: isinstance(x, kind) and getattr(x, "messages", True), copies)
            return super().exchange(task, sources, count)

    with (cluster := Unlucky()).graph(RING, partitions=4) as graph:
        assert graph.num_vertices == 12
        cluster.jobs_so_far = 0
        with stops():
            pregel.run(Counting(), graph, compile=False, exchange="shuffle")


def test_an_error_in_a_stage_that_is_repeated_after_a_loss(tmp_path):
    class Fickle(Counting):
        def compute(self, vertex, messages):
            if (vertex.superstep, vertex.id) == (2, 0):
                (tmp_path / "has run").touch(exist_ok=False)
            super().compute(vertex, messages)

    (cluster := FaultyCluster()).strike(Killed(), supersteps=[6], block=1)
    with cluster.graph(RING, partitions=4) as graph, pytest.raises(pregel.ProgramError, match="FileExistsError"):
        pregel.run(Fickle(), graph, compile=False)


@harms
@pytest.mark.parametrize("way", ["in", "both"])
def test_reversed_edges(copies, way):
    class Reversed(ShortestPaths):
        direction = way

    with stops():
        run_harmed(lambda record: isinstance(record, EdgeList) and record.incoming is not None, copies, Reversed("v0"))


@harms
@pytest.mark.parametrize(
    "is_victim",
    [
        pytest.param(lambda record: isinstance(record, State), id="state"),
        pytest.param(lambda record: isinstance(record, Mailbox) and record.messages, id="messages"),
        pytest.param(lambda record: isinstance(record, Mailbox) and record.requests, id="requests"),
        pytest.param(lambda record: isinstance(record, Report), id="report"),
    ],
)
def test_a_record_of_a_superstep(copies, is_victim):
    with stops():
        run_harmed(is_victim, copies)


@harms
@pytest.mark.parametrize("table", ["vertices", "messages", "emitted", "edges"])
def test_rows_on_their_way_from_a_checkpoint(tmp_path, copies, table):
    with pytest.warns(pregel.ConvergenceWarning):
        run(Survivor(), checkpoint_dir=tmp_path, max_supersteps=4)
    with stops(pregel.CheckpointError):
        run_harmed(
            lambda record: isinstance(record, chunks.SavedRows) and record.table == table,
            copies,
            Survivor(),
            checkpoint_dir=tmp_path,
            resume=True,
        )


@harms
@pytest.mark.parametrize("table", ["vertices", "messages"])
def test_rows_on_their_way_to_a_checkpoint(monkeypatch, tmp_path, copies, table):
    whole = chunks._chunks
    monkeypatch.setattr(
        chunks, "_chunks", lambda name, *x, **y: whole(name, *x, **y) * (copies if name == table else 1)
    )
    with stops(pregel.CheckpointError):
        run(checkpoint_dir=tmp_path, checkpoint_every=2)
    assert not list(tmp_path.iterdir())


@harms
def test_a_chunk_in_a_checkpoints_file(monkeypatch, tmp_path, copies):
    def faulty(files, folder, part, written):
        *rows, seal = written
        write(files, folder, part, [*rows[:1] * copies, *rows[1:], seal])

    write = files.LocalFiles.write_chunks
    monkeypatch.setattr(files.LocalFiles, "write_chunks", faulty)
    with stops(pregel.CheckpointError):
        run(checkpoint_dir=tmp_path)


@harms
@pytest.mark.parametrize("place", [0, 1, -1])
def test_a_packet_of_a_value(monkeypatch, copies, place):
    monkeypatch.setattr(wire, "PACKET_BYTES", 1000)
    sent = list(wire.packets(pa.array(range(500)), sender=0))
    sent += [sent.pop(place)] * copies
    with stops():
        wire.values(sent)


def test_two_senders_of_one_name():
    with stops():
        wire.values([*wire.packets("one", sender=0), *wire.packets("another", sender=0)])


@pytest.mark.parametrize("part", [0, 1, 2], ids=["vertex", "messages", "requests"])
@pytest.mark.parametrize(("place", "copies"), [("shuffle", 0), ("shuffle", 2), ("file", 0)])
@pytest.mark.slow
def test_a_row_on_beam(monkeypatch, copies, part, place):
    pytest.importorskip("apache_beam")
    from pregel_dataflow.baseline import rows, storage

    def harmed(found):
        victims = [row for row in found if row[1][part]][:1]
        return [row for row in found for _ in range(copies if row in victims else 1)]

    to_rows, write_part = rows.to_rows, storage.write_part
    if place == "shuffle":
        monkeypatch.setattr(rows, "to_rows", lambda *arguments: harmed(to_rows(*arguments)))
    else:
        monkeypatch.setattr(storage, "write_part", lambda folder, found: write_part(folder, harmed(found)))
    with stops():
        run(runner="beam")


@pytest.fixture(params=["spark", "dataframe"])
def runner(request, spark):
    return request.param


@pytest.mark.exhaustive
@harms
def test_rows_on_their_way_to_spark(runner, monkeypatch, copies):
    serialize = batches.serialize

    def faulty(batch):
        return serialize(batch.take([0] * copies + list(range(1, len(batch)))))

    monkeypatch.setattr(batches, "serialize", faulty)
    with stops():
        run(runner=runner)


@pytest.mark.parametrize("copies", [pytest.param(0, marks=pytest.mark.exhaustive), 2])
def test_an_inbox_on_spark(spark, monkeypatch, copies):
    def faulty(runner, state, local_copies=True):
        blocks, *others = whole(runner, state, local_copies)
        return [blocks, *others * copies]

    whole = StageRunner.sources
    monkeypatch.setattr(StageRunner, "sources", faulty)
    with stops():
        run(runner="spark", exchange="shuffle")


@pytest.mark.exhaustive
@harms
@pytest.mark.parametrize("when", ["in the run", "in the result"])
def test_an_inbox_of_the_dataframe_runner(connect, monkeypatch, copies, when):
    def faulty(stages):
        commit(stages)
        if when == "in the run" or stages.stages == len(committed):
            whole = stages.state.data
            stages.state.data = whole.where("address != 1")
            for _ in range(copies):
                stages.state.data = stages.state.data.union(whole.where("address = 1"))

    commit, committed = StageRunner.commit, []
    monkeypatch.setattr(StageRunner, "commit", lambda stages: committed.append(commit(stages)))
    run()
    monkeypatch.setattr(StageRunner, "commit", faulty)
    with stops():
        run(runner="dataframe", exchange="shuffle")


@pytest.mark.exhaustive
@pytest.mark.parametrize("partitions", [1, 2])
def test_a_checkpoint_of_many_parts_is_restored_whole_or_not_at_all(runner, monkeypatch, tmp_path, partitions):
    with pytest.warns(pregel.ConvergenceWarning):
        run(checkpoint_dir=tmp_path, max_supersteps=3, partitions=5)
    options = {"runner": runner, "checkpoint_dir": tmp_path, "resume": True, "partitions": partitions}
    read = files.read_chunks
    with monkeypatch.context() as patch, stops(pregel.CheckpointError):
        # A checkpoint is verified folder by folder, and restored from all at once.
        patch.setattr(files, "read_chunks", lambda session, *folders: read(session, folders[0]))
        run(**options)
    assert run(**options) == World(Survivor(4), EDGES, VERTICES).answer()["values"]


@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("kind", ["Change", "_Removed", "_Rerouted", "_Shares", "_Verdicts", "_Overlaps", "_Numbers"])
def test_an_update_or_its_entities_notice_a_lost_or_repeated_record(kind, copies):
    graph = (cluster := FaultyCluster()).graph([(n, n + 1) for n in range(20)], partitions=2)
    entities = pregel.algorithms.track_components(graph, compile=False)
    cluster.harm(lambda record: type(record).__name__ == kind, copies)
    with pytest.raises(pregel.PregelError, match="lost or repeated"):
        graph = graph.update(add_edges=[(0, 30), (1, 31)], remove_vertices=[5, 10])
        pregel.algorithms.track_components(graph, entities, compile=False)
