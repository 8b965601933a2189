"""Sparks that lack something which this one has."""

import pytest
from programs import ShortestPaths
from py4j.protocol import Py4JError
from reference import answer_of
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.cluster import remote
from pregel_dataflow.io import writing
from pregel_dataflow.plan import recovery
from pregel_dataflow.spark import assumptions, files, flat, jvm, parquet

pytestmark = pytest.mark.spans


@pytest.fixture(autouse=True)
def unseen_spark(monkeypatch):
    monkeypatch.setattr(assumptions, "_found", {})


def twice(make_graph):
    """The warnings of two graphs, whose answers must be right."""
    with pytest.warns(pregel.PregelWarning) as caught:
        for _ in range(2):
            with make_graph() as graph:
                assert pregel.run(ShortestPaths(1), graph, runner="spark").to_dict() == {1: 0, 2: 1, 3: 2}
    return [str(each.message) for each in caught if each.category is pregel.PregelWarning]


@pytest.mark.parametrize("missing", ["class", "method"])
def test_other_private_classes(spark, monkeypatch, missing):
    def renamed(self, *_):
        self._spark.api.python.NoSuchRDD(1) if missing == "class" else self.context._jsc.sc().noSuchMethod()

    monkeypatch.setattr(jvm.Jvm, "shuffle" if missing == "class" else "drop_shuffle", renamed)
    (warning,) = twice(lambda: pregel.Graph([(1, 2), (2, 3)], partitions=2))
    assert "dataframe runner" in warning


def test_other_plan_methods(spark, monkeypatch, tmp_path):
    spark.range(1, 3).selectExpr("id src", "id + 1 dst").write.parquet(path := str(tmp_path / "edges"))
    monkeypatch.setattr(parquet, "_is_plain_parquet", lambda relation: relation.noSuchMethod())
    (warning,) = twice(lambda: pregel.Graph(spark.read.parquet(path)))
    assert "Parquet" in warning


def test_no_arrow_reader(spark, monkeypatch):
    monkeypatch.setattr(flat, "_READER", "org.apache.spark.sql.NoSuchUtils")
    with pregel.Graph([(1, 2), (2, 3)], partitions=2) as graph, pytest.warns(pregel.PregelWarning) as caught:
        result = pregel.run(ShortestPaths(1), graph, runner="spark")
        for _ in range(2):
            assert dict(result.to_spark().collect()) == {1: 0, 2: 1, 3: 2}
    assert sum("Arrow readers" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize("runner", ["spark", "dataframe"])
def test_other_error_texts(spark, monkeypatch, runner, timing):
    def lose_all(step):
        for rdd in spark.sparkContext._jsc.getPersistentRDDs().values() if step.superstep in (2, 4) else ():
            rdd.unpersist(True)
        for shuffle in range(spark._jsc.sc().newShuffleId()) if step.superstep in (2, 4) else ():
            jvm.Jvm(spark).drop_shuffle(shuffle)

    monkeypatch.setattr(recovery, "loss_in", lambda error: None)
    timing(stages_between_persists=2)
    with pregel.Graph(EDGES, partitions=2) as graph, pytest.warns(pregel.PregelWarning) as caught:
        result = pregel.run(Survivor(6), graph, runner=runner, compile=False, exchange="shuffle", progress=lose_all)
        assert answer_of(result) == undisturbed(6)
    assert sum("error texts" in str(each.message) for each in caught) == 1
    assert sum("rolled back" in note for note in result.stats.recoveries) == 2


def test_a_catalog_without_purge(serverless, monkeypatch):
    def without_purge(session, query):
        if "PURGE" in query:
            raise RuntimeError("Purge table is not supported")
        return sql(session, query)

    sql = type(serverless).sql
    monkeypatch.setattr(type(serverless), "sql", without_purge)
    with pregel.Graph(serverless.sql("select 1L src, 2L dst")) as graph:
        assert pregel.run(ShortestPaths(1), graph).to_dict() == {1: 0, 2: 1}
    assert not serverless.sql("show tables like 'pregel*'").collect()


@pytest.fixture
def only_frames_have_credentials(spark, monkeypatch):
    def refuse(*_):
        raise Py4JError("403 Forbidden")

    monkeypatch.setattr(files.HadoopFiles, "_find", refuse)
    monkeypatch.setattr(writing._SparkFolder, "_files", refuse)


@pytest.mark.exhaustive
def test_checkpoints_by_frames_alone_and_by_the_other_ways_in_turn(spark, tmp_path, request):
    def run(cap, runner):
        options = {"checkpoint_dir": tmp_path / "a b%20[c]", "checkpoint_every": 1, "resume": True, "compile": False}
        with pregel.Graph(EDGES, partitions=2) as graph:
            result = pregel.run(Survivor(7), graph, runner=runner, max_supersteps=cap, **options)
            return result.stats.supersteps[0].superstep, answer_of(result)

    with pytest.warns(pregel.ConvergenceWarning):
        run(1, "local")
        request.getfixturevalue("only_frames_have_credentials")
        assert (run(3, "spark")[0], run(4, "spark")[0]) == (1, 3)
    assert len(list(tmp_path.glob("*/*.json/part-*"))) == 2
    request.getfixturevalue("monkeypatch").undo()
    with pytest.warns(pregel.ConvergenceWarning):
        assert run(5, "spark")[0] == 4
    assert run(None, "local") == (5, undisturbed(7))


def test_checkpoints_at_a_url_through_connect(spark, connect, tmp_path):
    connect.conf.set("fs.viewfs.mounttable.store.link./bucket", tmp_path.as_uri())
    options = {"checkpoint_dir": "viewfs://store/bucket/run", "checkpoint_every": 2, "resume": True, "compile": False}
    with pregel.Graph(EDGES, partitions=1) as graph:
        with pytest.warns(pregel.ConvergenceWarning):
            pregel.run(Survivor(4), graph, runner="dataframe", max_supersteps=2, **options)
        result = pregel.run(Survivor(4), graph, runner="dataframe", **options)
        assert (result.stats.supersteps[0].superstep, answer_of(result)) == (2, undisturbed(4))


@pytest.mark.exhaustive
def test_output_by_frames_alone(spark, only_frames_have_credentials, tmp_path):
    url = f"file://{tmp_path}/out.parquet"
    writing.destination(url, overwrite=False).write(spark.range(3))
    with pytest.raises(pregel.PregelError, match="--overwrite"):
        writing.destination(url, overwrite=False)
    writing.destination(url, overwrite=True).write(spark.range(5))
    assert spark.read.parquet(url).count() == 5


@pytest.mark.parametrize("name", ["data", "data[1]"])
@pytest.mark.exhaustive
def test_frames_alone_replace_no_folder_of_other_datasets(spark, only_frames_have_credentials, tmp_path, name):
    (part := tmp_path / name / "customers" / "part-0.csv").parent.mkdir(parents=True)
    part.write_text("1")
    with pytest.raises(pregel.PregelError, match="customers"):
        writing.destination(f"file://{tmp_path}/{name}", overwrite=True)


@pytest.mark.parametrize("spelling", ["viewfs://store/bucket/a b", "viewfs:/bucket/a b/", "file:{}/a b", "{}/./a b"])
def test_frames_list_a_folder_however_it_is_spelled(spark, tmp_path, spelling):
    for name in ("one", "two/deep/er"):
        (tmp_path / "a b" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a b" / name).write_text("1")
    session = spark.newSession()
    session.conf.set("fs.viewfs.impl.disable.cache", "true")
    for table in ("store", "default"):
        session.conf.set(f"fs.viewfs.mounttable.{table}.link./bucket", tmp_path.as_uri())
    assert files.FrameFiles(session).names(spelling.format(tmp_path)) == ["one", "two"]


@pytest.mark.parametrize("runner", ["spark", "dataframe"])
def test_a_large_result_comes_in_pieces_and_one_too_large_is_refused(spark, monkeypatch, runner):
    monkeypatch.setattr(remote, "PIECE_BYTES", 30_000)
    monkeypatch.setattr(remote, "_CELL_BYTES", 1000)
    monkeypatch.setattr("pregel_dataflow.driver.stage_runner.RETURNED_BYTES", 1000)
    star = [(0, leaf) for leaf in range(1, 5000)]
    with pregel.Graph(star, partitions=3, partitioner=lambda id: 0 if id < 9 else 1 + id % 2) as graph:
        result = pregel.run(ShortestPaths(0), graph, runner=runner)
        assert result.to_dict() == {0: 0} | {leaf: 1 for _, leaf in star}
        monkeypatch.setattr(remote, "machine_memory", lambda: 100_000)
        with pytest.raises(pregel.PregelError, match=r"to_spark\(\)"):
            result.to_pandas()
        assert result.to_spark().count() == 5000
