"""Executors without Spark, of which this machine can hold many more: each task of a span is a process on its host.

As a script, it prints what a superstep costs on so many hosts, as a line of JSON for each number that it is given.
"""

import json
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

import network
import numpy as np
import psutil
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).parents[1]))

from faulty_cluster import FaultyCluster

import pregel_dataflow as pregel

SLOTS = 2
SUPERSTEPS = 12


class ManyHosts(FaultyCluster):
    def __init__(self, hosts):
        self._hosts = [host for host in hosts for _ in range(SLOTS)]
        super().__init__(len(self._hosts), len(self._hosts), [host.address for host in self._hosts])

    def driver_addresses(self):
        return network.HERE, network.HERE

    def map(self, function, items):
        if not self._in_span:
            return list(map(function, items))

        def task(host, item, results):
            host.move_in()
            results.send(function(item))

        self._in_span, forking, started = False, multiprocessing.get_context("fork"), []
        for host, item in zip(self._hosts, items, strict=True):
            results, theirs = forking.Pipe(duplex=False)
            (process := forking.Process(target=task, args=(host, item, theirs), daemon=True)).start()
            theirs.close()
            started.append((process, results))
        return [(results.recv(), process.join())[0] for process, results in started]


class Walks(pregel.Program[int, int]):
    """Counts the walks that end at each vertex."""

    combiner = pregel.Sum
    aggregators = {"walks": pregel.Aggregator(pregel.Sum, int)}

    def compute(self, vertex, messages):
        vertex.value = sum(messages) if vertex.superstep else 1
        vertex.aggregate("walks", vertex.value)
        vertex.send_to_neighbors(vertex.value) if vertex.superstep < SUPERSTEPS else vertex.vote_to_halt()


def measure(hosts, to_all):
    """Runs on a graph in which each block has edges to all others, or only to the next, and checks the answer."""

    def watch(step):
        samples.append((time.thread_time(), psutil.net_io_counters(pernic=True)["switch"]))
        if step.superstep == SUPERSTEPS - 1:
            connections.extend(host.connections() for host in hosts)
            connections.append(sum(x.status == psutil.CONN_ESTABLISHED for x in psutil.Process().net_connections()))

    blocks, samples, connections = SLOTS * len(hosts), [], []
    src = np.repeat(np.arange(size := 100 * blocks), 8)
    dst = np.random.default_rng(0).integers(size, size=len(src)) if to_all else (src + 1) % size
    walks = np.ones(size)
    for _ in range(SUPERSTEPS):
        walks = np.bincount(dst, walks[src], size)
    edges = pa.table({"src": src, "dst": dst})
    with ManyHosts(hosts).graph(edges, partitions=blocks, partitioner=lambda id: id // 100) as graph:
        result = pregel.run(Walks(), graph, compile=True, exchange="direct", progress=watch)
        assert result.to_arrow()["value"].to_pylist() == walks.tolist()
    assert (result.aggregated["walks"], result.stats.recoveries) == (walks.sum(), [])
    (cpu, link), (later_cpu, later_link), count = samples[3], samples[-2], len(samples) - 5
    return {
        "workers": len(result.stats.workers),
        "connections of the driver": connections.pop(),
        "most connections of a worker": max(connections),
        "driver's CPU ms": 1000 * (later_cpu - cpu) / count,
        "driver's packets": (later_link.packets_sent + later_link.packets_recv - sum(link[2:4])) / count,
        "superstep ms": 1000 * statistics.median(step.seconds for step in result.stats.supersteps[4:]),
    }


if __name__ == "__main__":
    from pregel_dataflow.driver import spans

    spans.TIMING = spans.Timing(meeting=120, idle=3600, shortest_span=3600)  # all hosts share this machine's cores
    counts = list(map(int, sys.argv[1:]))
    with tempfile.TemporaryDirectory() as disk, network.hosts(max(counts), disk) as all_hosts:
        for each in all_hosts:
            each.introduce([other for other in all_hosts if other is not each])
        for count in counts:
            for mail in ("to the next", "to all"):
                print(json.dumps({"mail": mail} | measure(all_hosts[:count], mail == "to all")), flush=True)
