"""Against an earlier commit of this project, each side in a process of its own. Needs the git history."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import pregel_dataflow as pregel
from benchmarks import graphs
from benchmarks.contenders import load, session
from benchmarks.programs import ShortestPaths
from benchmarks.timing import report, timed

COMMIT = "fb78806"
ROOT = Path(__file__).parents[1]


def main(source, target, repeats):
    """Runs in either checkout, with that one's package and session."""
    graph = load(session("2g"), source)
    runs = [timed(lambda: pregel.run(ShortestPaths(0), graph)) for _ in range(1 + int(repeats))]
    runs[0][1].to_spark().write.parquet(target)
    Path(f"{target}.json").write_text(json.dumps([seconds for seconds, _ in runs[1:]]))


def tree(scale, repeats):
    """Shortest paths down a binary tree, which has a vertex for each edge."""
    data, seconds = graphs.binary_tree(42_500_000 >> (20 - scale)), []
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        targets = {ROOT: f"{folder}/ours", folder: f"{folder}/theirs"}
        for checkout, target in targets.items():
            command = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P", __file__, data.path, target, str(repeats)]
            subprocess.run(command, cwd=checkout, check=True, stderr=subprocess.DEVNULL)
            seconds.append(json.loads(Path(f"{target}.json").read_text()))
        check = data.distance_check(0)
        for target in targets.values():
            check(pq.read_table(target))
    report(f"Shortest paths, binary tree, {data.size:,} edges", f"Commit {COMMIT}", *seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
