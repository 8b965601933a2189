"""`check_platform`, on Sparks that allow more or less."""

import socket

import pytest

import pregel_dataflow as pregel

pytestmark = pytest.mark.spans


def works(found):
    return {name: finding.works for name, finding in found.items()}


def test_classic_spark_allows_all(spark, tmp_path, capsys):
    found = works(pregel.check_platform(spark, checkpoint_dir=tmp_path))
    assert found.pop("Scratch storage") is None and all(found.values())
    assert capsys.readouterr().out.endswith("the spark runner, with many supersteps in one job, compiled.\n")
    assert not list(tmp_path.iterdir())


def test_serverless_compute_without_a_free_port_is_told_of_a_mounted_path(serverless, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        found = works(pregel.check_platform(serverless, ports=range(port, port + 1)))
    assert [found[name] for name in ("RDDs", "Caching", "Direct exchange")] == [False] * 3
    assert found["A run"] and found["Scratch storage"] and found["Barrier mode"]
    printed = capsys.readouterr().out
    assert "dataframe runner, with a job for each superstep" in printed and "a mounted path" in printed
    assert not serverless.sql("SHOW TABLES LIKE 'pregel_scratch*'").count()


@pytest.mark.exhaustive
def test_a_folder_that_cannot_be_written_is_reported(serverless, tmp_path, capsys):
    (tmp_path / "file").touch()
    found = works(pregel.check_platform(serverless, scratch=tmp_path / "file/x"))
    assert found["Scratch storage"] is found["A run"] is False and "Runs fail here" in capsys.readouterr().out
    found = works(pregel.check_platform(serverless, scratch=tmp_path, checkpoint_dir=tmp_path / "file/x"))
    assert found["A run"] and found["Shared checkpoint folder"] is False
