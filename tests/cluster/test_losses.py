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
    if exchange == "direct":
        assert "a span broke" in result.stats.recoveries[0]
    if runner == "spark":
        assert result.stats.recoveries
        assert "rolled back" not in str(result.stats.recoveries)
