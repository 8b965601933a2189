from pathlib import Path

import bank
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from pregel_dataflow.cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bank.bank().save("bank")


def match(*arguments, status=0):
    result = CliRunner().invoke(main, ["match", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output.strip()


def test_it_counts_in_any_kind_of_graph():
    bank.bank().write("export")
    Path("edges.csv").write_text("src;dst;amount\na;b;5\nb;a;7\nb;c;9\n")
    assert match("(a)-[:PAYS]->(b)-->(a)", "bank") == match("(a)-[:PAYS]->(b)-->(a)", "export") == "4"
    assert match("(a)-[p]->(b)-->(a)", "edges.csv", "--edge-value", "amount", "--where", "p.amount > 5") == "1"


def test_it_writes_and_shows_matches():
    question = "(a)-[p:PAYS*3]->(a)", "bank", "--along", "p=previous.at < edge.at", "--where", "p[0].amount > 100"
    match(*question, "--select", "a.id", "--select", "p.reference", "-o", "found.parquet", "--report", "run.html")
    assert pq.read_table("found.parquet").to_pylist() == [{"a_id": 1, "p_reference": ["r1", "r4", "r5"]}]
    assert Path("run.html").exists()
    assert "exists" in match(*question, "-o", "found.parquet", status=1)
    assert "r4" in match(*question, "--select", "p.reference")
    assert "Estimated" in match(*question, "--explain")
    match("(c)-[:OWNS]->()", "bank", "--count-by", "c", "-o", "counts.csv")
    assert sorted(Path("counts.csv").read_text().replace('"', "").split()) == ["ann,2", "bob,1", "cy,1", "id,count"]


def test_mistakes_are_named():
    assert match("(a)-[:PAY]->(b)", "bank", status=1).endswith("(a)-[:PAY]->(b)\n          ^")
    assert "no variable 'ab'" in match("(a)", "bank", "--where", "ab.id > 1", status=2)
    assert "not a Python expression" in match("(a)", "bank", "--where", "a.id = 1", status=2)
