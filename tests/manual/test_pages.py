"""Runs the code of each page from top to bottom, in a folder with the files that the pages name."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if BLOCK.search(page.read_text())]

NOT_RUN = (
    *("pip ", "make "),  # CI does these
    *("spark-submit --properties-file conf/yarn", "spark-submit --properties-file conf/kubernetes"),  # test-platforms
    *("kubectl ", "neo4j-admin "),  # test-platforms too
    *("docker ", "python runners/beam_job.py"),  # these need a registry and a cloud
)
"""A command that begins like this installs something or needs a server. All others are run."""

FILES = {
    "edges.csv": "src,dst\nann,bob\nbob,cy\ncy,ann\ncy,dee\n",
    "roads.csv": "from,to,km\nRome,Florence,273\nFlorence,Milan,305\n",
    "payments.csv": "src,dst,at\na,b,2026-01-01 09:00:00\nb,a,2026-01-01 10:00:00\n",
    "staff.csv": "id,parent\nceo,\ncto,ceo\n",
    "follows.csv": "src,dst\nann,bob\n",
    "people.csv": "id,name\nann,Ann\nbob,Bob\n",
    "links.csv": "src,dst\na,b\nb,c\nd,e\n",
    "new.csv": "src,dst\ne,f\n",
    "withdrawn.csv": "src,dst\nb,c\n",
    "erased.csv": "id\na\n",
    "spread.py": (ROOT / "examples/label_spreading.py").read_text().replace("LabelSpreading", "Spread"),
    "export/nodes.csv": ":ID,email,:LABEL\n1,ann@example.org,Person\n2,bob@example.org,Person\n",
    "export/relationships.csv": ":START_ID,:END_ID,:TYPE\n1,2,KNOWS\n",
}


def write_inputs(folder, text):
    """Writes the files that the page reads without having made them."""
    for name, content in FILES.items():
        if name.startswith("export/") and 'write("export"' in text:
            continue
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content)
    (folder / "hdfs/edges").mkdir(parents=True)
    for name in ["hdfs/edges/part-0.parquet"] + ["edges.parquet"] * ("--output edges.parquet" not in text):
        pd.read_csv(folder / "edges.csv").to_parquet(folder / name)
    for name in ("conf", "runners"):
        shutil.copytree(ROOT / name, folder / name)


def run_commands(block):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in block.replace("\\\n", "").splitlines():
        if not command.startswith(NOT_RUN):
            done = subprocess.run(command, shell=True, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{command}\n{done.stderr[-2000:]}"


@pytest.fixture
def run_page(tmp_path, monkeypatch, capsys, spark):
    """Gives a function that runs a page and returns its variables. A folder stands in for HDFS."""

    def run(page):
        text = page.read_text().replace("hdfs:///", f"file://{tmp_path}/hdfs/").replace("master yarn", "master local")
        write_inputs(tmp_path, text)
        monkeypatch.chdir(tmp_path)
        # The session is shared, so its JVM has another working directory than the page.
        text = re.sub(r'((?:read|write)\.(?:csv|parquet)\(")', rf"\1{tmp_path}/", text)
        names = {"__name__": "__main__", "spark": spark}
        for number, (language, block) in enumerate(BLOCK.findall(text)):
            if language == "sh":
                run_commands(block)
                continue
            (source := tmp_path / f"block_{number}.py").write_text(block)
            exec(compile(block, source, "exec"), names)
            printed = capsys.readouterr().out.splitlines()
            if "check_platform" in block:
                assert printed[-1] in text
            else:
                assert printed == re.findall(r"^# (.*)", block, re.MULTILINE), block
        return names

    return run


@pytest.mark.manual
@pytest.mark.parametrize("page", [x for x in PAGES if x.name != "tutorial.md"], ids=lambda x: str(x.relative_to(ROOT)))
def test_the_code_runs_and_prints_what_its_comments_say(page, run_page):
    run_page(page)


@pytest.mark.manual
def test_the_tutorial_agrees_with_networkx(run_page):
    names, network = run_page(ROOT / "docs/tutorial.md"), nx.les_miserables_graph()
    assert names["ranks"].to_dict() == pytest.approx(nx.pagerank(network, tol=1e-12), rel=1e-5)
    # The strongest chain between two vertices is their path in a maximum spanning tree.
    tree = nx.maximum_spanning_tree(network)
    assert names["strengths"] == {
        id: min((tree.edges[edge]["weight"] for edge in nx.utils.pairwise(path)), default=float("inf"))
        for id, path in nx.shortest_path(tree, "Cosette").items()
    }


@pytest.mark.manual
def test_the_tables_of_measurements_are_those_that_the_benchmark_wrote(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import pages

    for page in pages.PAGES:
        assert pages.with_tables(page.read_text()) == page.read_text()
    assert {len(row["ours"]) >= 3 for row in pages.rows_in("headline")} == {True}
