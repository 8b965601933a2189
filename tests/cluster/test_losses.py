import pytest
from reference import answer_of
from standalone import WORKERS, on, wait_until
from survivor import EDGES, Survivor, undisturbed

import pregel_dataflow as pregel
from pregel_dataflow.runtime.spans import Spans

pytestmark = pytest.mark.hosts


@on("classic-defaults", "connect-defaults")
@pytest.mark.parametrize("exchange", ["direct", "shuffle"])
def test_a_killed_executor(cluster, spark_on, runner, exchange, monkeypatch):
    def disturb(step):
        due = property(lambda spans: step.superstep == 3 and spans._ending_seconds is None)
        monkeypatch.setattr(Spans, "is_due", due)
        if step.superstep == 5:
            cluster.executors()[0].kill()

    with pregel.Graph(EDGES, partitions=4) as graph:
        result = pregel.run(Survivor(8), graph, runner=runner, compile=False, exchange=exchange, progress=disturb)
        assert answer_of(result) == undisturbed(8)
    wait_until(lambda: len(cluster.executors()) == WORKERS, "a new executor")
    spark_on.range(0, 9, 1, 9).selectExpr("reflect('java.lang.Thread', 'sleep', 1500 + 0 * id)").collect()
    notes = str(result.stats.recoveries)
    if runner == "spark":  # local checkpoints go with their executor, so the dataframe runner rolls back
        assert ("a span broke" if exchange == "direct" else "from lineage") in notes
        assert "rolled back" not in notes
