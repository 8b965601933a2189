import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_command_runs_outside_the_checkout(origin, tmp_path):
    def call(*command):
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    call(sys.executable, "-m", "venv", "venv")
    pip, pregel, source = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/pregel", f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        call(pip, "wheel", "--no-deps", ROOT)
        (source,) = tmp_path.glob("*.whl")
    assert call(pip, "install", source).returncode == 0

    (tmp_path / "edges.csv").write_text("src,dst\na,b\nb,c\n")
    ran = call(pregel, "run", "bfs", "edges.csv", "--source=a", "--compile", "--output=hops.csv", "--report=run.html")
    assert ran.returncode == 0, ran.stderr
    assert (tmp_path / "hops.csv").read_text().replace('"', "").split() == ["id,value", "a,0", "b,1", "c,2"]
    refused = call(pregel, "run", "pagerank", "edges.csv", "--runner=spark")
    assert refused.stderr.splitlines() == ["Error: this needs PySpark: pip install pyspark"]
