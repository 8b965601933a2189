"""Runs the notebooks in a real kernel, and what the Databricks bundle would run against a Connect server."""

import re
import runpy
import sys
from types import SimpleNamespace

import networkx as nx
import pytest
from processes import LOOPBACK, ROOT

pytestmark = pytest.mark.notebooks

SPARK_OPTIONS = f"--master local[2] --conf spark.ui.enabled=false --conf spark.driver.host={LOOPBACK} pyspark-shell"


def executed(notebook, folder):
    import nbclient

    # The kernel's sockets are files, so it opens no port.
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": folder}})
    client.create_kernel_manager().transport = "ipc"
    client.km.ip = str(folder / "kernel")
    return client.execute(cleanup_kc=True)


def outputs(notebook, kind):
    found = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return "\n".join(o.get("text", "") if o.get("name") == kind else o.get("data", {}).get(kind, "") for o in found)


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    import nbformat

    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", SPARK_OPTIONS)

    def run(name):
        notebook = executed(nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4), tmp_path)
        assert "pregel_dataflow" not in outputs(notebook, "stderr")  # as the origin of a warning
        return notebook

    return run


def test_the_first_program_shows_its_answer_its_pictures_and_its_progress(run_notebook):
    notebook = run_notebook("first_program")
    assert "'Genoa': 505.0" in outputs(notebook, "text/plain")
    assert "<img" in outputs(notebook, "text/html")
    assert "compiled: True, supersteps: 20, farthest: 19.0" in outputs(notebook, "stdout")
    widgets = notebook.metadata.widgets["application/vnd.jupyter.widget-state+json"]["state"].values()
    labels = [" ".join(str(widget["state"].get("value")).split()) for widget in widgets]
    assert any(label.startswith("ShortestPaths: superstep 20 ") for label in labels)
    assert not outputs(notebook, "stderr").strip()


@pytest.mark.exhaustive
def test_entity_resolution_follows_chains_and_ignores_the_placeholder(run_notebook):
    printed = outputs(run_notebook("entity_resolution"), "stdout").replace(" ", "")
    assert "|crm:1|[A.Byron,AdaByron,AdaKing,Countess]|" in printed
    assert "|support:8|[SophieGermain]|" in printed
    assert "|crm:1|shop:9|Countess|3|" in printed
    assert "|shop:5|shop:5|EmmyNoether|NULL|" in printed


def test_customers_keep_their_numbers_from_day_to_day(run_notebook):
    printed = outputs(run_notebook("daily_entity_resolution"), "stdout").replace(" ", "")
    first = re.search(r"\|(\d)\|\[shop:7,shop:9,support:3\]\|", printed)[1]
    assert f"|{first}|[crm:1,crm:2,shop:4,shop:7,shop:9,support:3]|" in printed
    assert f"|{first}|[crm:1,shop:9,support:3]|" in printed and "|[crm:2,shop:4]|" in printed
    assert re.search(rf"\|merged\|\d\|{first}\|2\|1\|", printed) and re.search(
        rf"\|split\|{first}\|\d\|2\|2\|", printed
    )
    assert "Batch2again:0events" in printed and "shop:7isinthesavedgraph:False" in printed


@pytest.mark.exhaustive
def test_the_planted_fraud_is_found(run_notebook):
    printed = outputs(run_notebook("fraud_rings"), "stdout").replace(" ", "")
    assert "|customer-0007|customer-0081|device-0007|" in printed
    assert "|account-1500|1|" in printed
    assert "|account-2222|account-1999|[chain-0,chain-1,chain-2]|" in printed
    assert "|[account-2222,account-0064,account-0310,account-1999]|[chain-0,chain-1,chain-2,chain-3]|" in printed


@pytest.mark.exhaustive
def test_the_leaders_are_the_founders_of_the_clubs(run_notebook):
    printed = outputs(run_notebook("community_leaders"), "stdout")
    assert "3 components; the largest has 140 people, and its 3-core 120" in printed
    assert [printed.count(f"of club {club}") for club in range(5)] == [5, 5, 5, 0, 0]
    assert all(f"Founder of club {club}" in printed for club in range(3))
    assert "Opened again: 120 people" in printed


@pytest.mark.exhaustive
def test_pregel_and_mapreduce_agree(run_notebook):
    assert "The answers agree: True" in outputs(run_notebook("pregel_against_mapreduce"), "stdout")


def bundle_task(job):
    import yaml

    text = (ROOT / "conf" / "databricks.yml").read_text()
    bundle = yaml.safe_load(text.replace("${var.schema}", "default").replace("${var.edges}", "bundle_edges"))
    (task,) = bundle["resources"]["jobs"][job]["tasks"]
    return task


@pytest.mark.parametrize(("compute", "runner"), [("spark", "spark"), ("serverless", "dataframe")])
def test_the_databricks_notebook(request, compute, runner):
    session, task = request.getfixturevalue(compute), bundle_task("notebook")["notebook_task"]
    values, shown = task["base_parameters"] | {"output": f"distances_{compute}"}, []
    widgets = SimpleNamespace(text=lambda name, default, label: values.setdefault(name, default), get=values.get)
    given = {"spark": session, "dbutils": SimpleNamespace(widgets=widgets), "display": shown.append}
    names = runpy.run_path(str(ROOT / "conf" / task["notebook_path"]), given, "__main__")
    tree = nx.DiGraph()
    tree.add_weighted_edges_from(names["edges"].collect())
    assert dict(session.table(values["output"]).collect()) == nx.single_source_dijkstra_path_length(tree, 0)
    assert (names["result"].stats.runner, len(shown[0])) == (runner, 20)
    session.sql(f"DROP TABLE {values['output']}")
    assert not session.sql("SHOW TABLES LIKE 'pregel_scratch*'").count()


@pytest.mark.exhaustive
def test_the_bundles_python_job_on_serverless_compute(serverless, monkeypatch):
    task = bundle_task("pagerank")["spark_python_task"]
    # On a cycle, the first ranks are the final ones.
    serverless.range(4).selectExpr("id as src", "(id + 1) % 4 as dst").write.saveAsTable("bundle_edges")
    monkeypatch.setattr(sys, "argv", ["spark_job.py", *task["parameters"]])
    runpy.run_path(str(ROOT / "conf" / task["python_file"]), run_name="__main__")
    assert dict(serverless.table("pregel_ranks").collect()) == pytest.approx(dict.fromkeys(range(4), 0.25))
