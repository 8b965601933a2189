import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from pregel_dataflow.cli.main import main

PROGRAM = """
from dataclasses import dataclass

import pregel_dataflow as pregel


@dataclass(frozen=True)
class Mark(pregel.Program[float, float]):
    chosen: pregel.VertexId
    top: float = 1.0

    def initial_value(self, vertex):
        return 0.0

    def compute(self, vertex, messages):
        if vertex.id == self.chosen:
            vertex.value = 1 / self.top
        vertex.vote_to_halt()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("src,dst,weight\n007,7,2\n7,x,0.5\ny,x,1\n")
    Path("mark.py").write_text(PROGRAM)


def pregel(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return " ".join(result.output.split())


def process(line, **environment):
    command = [sys.executable, "-m", "pregel_dataflow", *line.split()]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def values(path):
    with open(path) as file:
        return {row["id"]: row["value"] for row in csv.DictReader(file)}


def test_help_imports_nothing_heavy():
    result = process("--help", PYTHONPROFILEIMPORTTIME="1")
    assert all(name in result.stdout for name in ("run", "compare", "generate", "info"))
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pyarrow", "numba", "pandas", "pyspark"}


def test_every_algorithm_has_help():
    from pregel_dataflow.cli.algorithm import built_in

    for name in built_in():
        assert name in pregel(f"run {name} --help")
    assert "--damping FLOAT" in pregel("run pagerank --help")


def test_pagerank_of_a_generated_graph_agrees_with_networkx():
    pregel("generate rmat --scale 6 -o g.parquet")
    output = pregel("run pagerank g.parquet --iterations 100 --damping 0.7 -o ranks.csv --top 1 --progress")
    edges = zip(*pq.read_table("g.parquet").to_pydict().values(), strict=True)
    expected = nx.pagerank(nx.MultiDiGraph(list(edges)), 0.7, tol=1e-12)
    assert {int(id): float(rank) for id, rank in values("ranks.csv").items()} == pytest.approx(expected)
    assert "compiled, on local" in output
    assert "active," in output
    assert output.split()[-2] == str(max(expected, key=expected.get))


@pytest.mark.parametrize(("source", "expected"), [("007", ["0", "2", "2.5", ""]), ("7", ["", "0", "0.5", ""])])
def test_an_id_on_the_command_line_keeps_its_identity(source, expected):
    pregel(f"run shortest-paths edges.csv --source {source} --no-compile -o out.csv")
    assert values("out.csv") == dict(zip(["007", "7", "x", "y"], expected, strict=True))


def test_a_program_from_a_file_with_a_trace_and_a_report():
    output = pregel("run mark.py:Mark edges.csv --chosen x --param-top 4 --no-compile --trace --report run.html")
    assert "0 x [] 0.25 halted" in output
    assert "Mark" in Path("run.html").read_text()


def test_the_summary_counts_oddities():
    Path("vertices.csv").write_text("id\nx\nx\n")
    Path("gaps.csv").write_text("src,dst,weight\nx,x,1\nx,y,\n")
    output = pregel("run bfs gaps.csv --vertices vertices.csv --source x --no-compile")
    assert "1 self-loop, 1 unlisted vertex created, 1 repeated vertex merged, 1 out-edge without a value" in output


def test_null_ids_and_unused_weights_are_refused_until_an_option_settles_them():
    Path("roads.csv").write_text("src,dst,cost\na,b,5\nb,c,6\na,c,90\nc,NULL,1\n")
    line = "run shortest-paths roads.csv --source a --no-compile"
    assert "--null-id NULL" in pregel(line, status=1)
    assert "--edge-value" in pregel(f"{line} --null-id NULL", status=1)
    assert "dropped 1 " in pregel(f"{line} --edge-value cost --null-id NULL --undirected --output-edges again.csv")
    pregel("run shortest-paths again.csv --source c --no-compile -o out.csv")
    assert values("out.csv") == {"a": "11", "b": "6", "c": "0"}


def test_a_programs_parameter_keeps_a_flag_that_the_command_has_too():
    Path("ships.py").write_text(PROGRAM.replace("chosen", "ports"))
    pregel("run ships.py edges.csv --ports 7 --run-ports 7100-7199 --exchange shuffle --no-compile -o out.csv")
    assert values("out.csv")["7"] == "1"
    assert "7100-7199" in pregel("run pagerank edges.csv --ports 7100", status=2)


def test_a_run_resumes():
    line = "run pagerank edges.csv --iterations 6 --no-compile --checkpoint-dir saved --checkpoint-every 2"
    pregel(f"{line} -o first.csv")
    assert "resume" in pregel(line, status=1)
    pregel(f"{line} --resume -o second.csv")
    assert values("second.csv") == values("first.csv")


def test_vertices_without_edges():
    Path("org.csv").write_text("id,boss\n1,\n2,1\n3,2\n")
    pregel("run flatten-hierarchy --vertices org.csv --vertex-value boss --no-compile -o out.parquet")
    assert pq.read_table("out.parquet")["path"].to_pylist() == [[1], [1, 2], [1, 2, 3]]


def test_info():
    output = pregel("info edges.csv --undirected")
    assert "text with commas, a header Columns src = src, dst = dst, value = weight" in output
    assert "4 vertices, 3 undirected edges, str ids" in output
    assert "Largest degrees 2 at '7', 2 at 'x'" in output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run pagerank nowhere.csv --runner spark", "there is no file nowhere.csv"),
        ("run pagernak edges.csv", "Did you mean pagerank?"),
        ("run bfs edges.csv --source z --no-compile", "'z'"),
        ("run mark.py:Nothing edges.csv", "Mark"),
        ("run pagerank edges.csv --edge-value km", "no column 'km'"),
        ("generate binary-tree --vertices 3 -o edges.csv", "--overwrite"),
    ],
)
def test_a_mistake_gets_one_line(line, message):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
    assert message in result.output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-o out.csv", "division by zero"),
        ("-o edges.csv", "--overwrite"),
        ("-o edges.csv/out.csv", "cannot write"),
        ("-o out.xlsx", "cannot tell how to write"),
        ("-o out.csv --output-edges ./out.csv", "two outputs"),
    ],
)
def test_a_bad_path_fails_before_the_run_and_a_bad_run_writes_nothing(flags, message):
    assert message in pregel(f"run mark.py edges.csv --chosen x --param-top 0 --no-compile {flags}", status=1)
    assert sorted(os.listdir()) == ["edges.csv", "mark.py"]


def test_missing_pyspark_gets_one_line(monkeypatch):
    monkeypatch.setattr("pregel_dataflow.spark.session.find_spec", lambda name: None)
    assert "pip install pyspark" in pregel("run pagerank edges.csv --runner spark", status=1)


@pytest.mark.exhaustive
def test_missing_java_gets_one_line():
    result = process("run pagerank edges.csv --runner spark", PATH="", JAVA_HOME="nowhere")
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "Java" in result.stderr


@pytest.mark.exhaustive
def test_spark_adds_no_noise_but_says_why_it_cannot_start():
    result = process("run pagerank edges.csv --master local[2] --no-compile")
    assert (result.returncode, result.stderr) == (0, "")
    result = process("info edges.csv --master local[2]", PYSPARK_SUBMIT_ARGS="--driver-memory much pyspark-shell")
    assert result.returncode == 1
    assert "much" in result.stderr


@pytest.mark.slow
def test_a_master_means_spark_and_still_one_file(spark):
    output = pregel("run mark.py edges.csv --chosen 007 --master local[2] --no-compile -o out.csv")
    assert "on spark" in output
    assert "Exchange direct" in output
    assert list(values("out.csv").items()) == [("007", "1"), ("7", "0"), ("x", "0"), ("y", "0")]


@pytest.mark.exhaustive
def test_urls_through_spark_connect(connect, tmp_path):
    here = f"file://{tmp_path}"
    assert "4 vertices, 3 directed edges, str ids" in pregel(f"info {here}/edges.csv")
    pregel(f"generate binary-tree --vertices 4 -o {here}/tree.parquet")
    assert "--overwrite" in pregel(f"generate binary-tree --vertices 4 -o {here}/tree.parquet", status=1)
    assert "on dataframe" in pregel(f"run bfs {here}/tree.parquet --source 0 --no-compile -o {here}/hops.csv")
    pregel("run bfs edges.csv --runner dataframe --source 7 --no-compile -o local.csv")
    hops = {id: value for part in Path("hops.csv").glob("part-*") for id, value in values(part).items()}
    assert hops == {"0": "0", "1": "1", "2": "1", "3": "2"}
    assert values("local.csv") == {"007": "", "7": "0", "x": "1", "y": ""}


def test_the_statistics_are_written_as_json():
    pregel("run bfs edges.csv --source 007 --partitions 3 --output-stats run.json")
    stats = json.loads(Path("run.json").read_text())
    assert (stats["converged"], stats["graph"]["vertices"], stats["messages_sent"]) == (True, 4, 2)
    assert [step["active_vertices"] for step in stats["supersteps"]] == [4, 1, 1]
    assert [(worker["first_block"], worker["last_block"]) for worker in stats["workers"]] == [(0, 2)]
    assert "--overwrite" in pregel("run bfs edges.csv --source 007 --output-stats run.json", status=1)


def test_check_lists_what_does_not_compile():
    assert "compiles" in pregel("check mark.py:Mark edges.csv --chosen 7")
    Path("loud.py").write_text(PROGRAM.replace("return 0.0", "return print(1)").replace("1 / self.top", "input()"))
    output = pregel("check loud.py:Mark edges.csv --chosen 7", status=1)
    assert "loud.py, line 13: print" in output
    assert "loud.py, line 17: input" in output
    assert "compiled" in pregel("run mark.py edges.csv --chosen 7 --no-spot-check")


def test_check_lists_calls_through_python_and_a_profile_lists_lines():
    busy = "sum(zlib.crc32(bytes(turn)) for turn in range(20_000))"
    Path("busy.py").write_text("import zlib" + PROGRAM.replace("1 / self.top", busy))
    assert "busy.py, line 17: zlib.crc32 is called through Python" in pregel("check busy.py edges.csv --chosen 7")
    assert "busy.py:17 vertex.value = sum(zlib" in pregel("run busy.py edges.csv --chosen 7 --profile")


@pytest.mark.parametrize("options", ["-o day.csv", "--sizes -o day.csv", "--sizes -o day.parquet"])
def test_components_go_on_from_an_earlier_output(options):
    Path("new.csv").write_text("src,dst\n0,7\n")
    pregel(f"run connected-components edges.csv --min-weight 1 --no-compile {options}")
    pregel(f"run connected-components new.csv --id-type str --previous {options.split()[-1]} -o next.csv")
    assert values("next.csv") == {"0": "007", "007": "007", "7": "007", "x": "x", "y": "x"}


def test_the_summary_has_an_algorithms_figures_but_not_its_inner_aggregators():
    assert "Aggregated" not in pregel("run pagerank edges.csv --no-compile")
    Path("labels.csv").write_text("id,value\n007,a\n7,a\nx,b\ny,b\n")
    assert "Aggregated modularity = 0.2222" in pregel("run modularity edges.csv --vertices labels.csv --no-compile")
