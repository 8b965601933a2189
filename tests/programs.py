"""Programs that several tests share, so that each compiles once."""

import math
import random
from dataclasses import dataclass

import pregel_dataflow as pregel


@dataclass(frozen=True)
class ShortestPaths(pregel.Program[float, float]):
    source: pregel.VertexId
    monotone: bool = False
    combiner = pregel.Min

    def initial_value(self, vertex):
        return math.inf

    def compute(self, vertex, messages):
        best = 0.0 if vertex.id == self.source else math.inf
        for distance in messages:
            best = min(best, distance)
        if best < vertex.value:
            vertex.value = best
            for edge in vertex.edges:
                edge.send(best + edge.value)
        vertex.vote_to_halt()


def stir(state, more):
    return (state * 48271 + more + 11) % 2147483647


@dataclass(frozen=True)
class Scramble(pregel.Program[int, int]):
    """Takes pseudo-random actions of every kind. All that a vertex sees, in its order, feeds its choices."""

    pool: list[pregel.VertexId]
    salt: int
    supersteps: int = 5
    mutates: bool = True
    missing_source: str = "create"
    missing_target: str = "create"

    edge_type = int
    row_type = tuple[pregel.VertexId, int]
    aggregators = {"now": pregel.Aggregator(pregel.Sum, int), "ever": pregel.Aggregator(pregel.Sum, int, sticky=True)}

    def master(self, step):
        step.set("now", 3 * step.aggregated("now") + step.superstep)

    def initial_value(self, vertex):
        for number, id in enumerate(self.pool):
            if id == vertex.id:
                return stir(number, self.salt)
        raise AssertionError("an id from nowhere")

    def compute(self, vertex, messages):
        state = stir(self.read(vertex.value, messages), vertex.superstep + vertex.num_vertices + 100 * vertex.num_edges)
        state = stir(stir(state, vertex.aggregated("now")), vertex.aggregated("ever"))
        if vertex.superstep < self.supersteps:
            for _ in range(3):
                state = self.act(vertex, stir(state, vertex.out_degree))
        for edge in vertex.edges:
            state = stir(state, edge.value)
        vertex.value = state
        if state % 3 or vertex.superstep >= self.supersteps:
            vertex.vote_to_halt()
        if self.mutates and state % 23 == 0:
            vertex.remove()

    def read(self, state, messages):
        for message in messages:
            state = stir(state, message)
        return state

    def act(self, vertex, state):
        a, b = self.pool[state // 17 % len(self.pool)], self.pool[state // 1009 % len(self.pool)]
        choice, amount = state % (14 if self.mutates else 6), state % 1000
        if choice == 0:
            vertex.send(a, amount)
        elif choice == 1:
            vertex.send_to_neighbors(amount)
        elif choice == 2:
            for edge in vertex.edges:
                edge.send(edge.value + amount)
        elif choice == 3:
            vertex.aggregate("now", amount)
            vertex.aggregate("ever", 1)
        elif choice == 4:
            vertex.emit((vertex.id, amount))
        elif choice == 5:
            for edge in vertex.edges:
                edge.value = stir(edge.value, amount) % 1000
        elif choice == 6:
            vertex.add_edge(a, amount)
        elif choice == 7:
            vertex.remove_edge(vertex.edges[0].target if vertex.out_degree else a)
        elif choice == 8:
            vertex.request_add_vertex(a, amount)
        elif choice == 9:
            vertex.request_add_vertex(a)
        elif choice == 10:
            vertex.request_remove_vertex(a)
        elif choice == 11:
            vertex.request_add_edge(a, b, amount)
        else:
            vertex.request_remove_edge(a, b)
        return state


@dataclass(frozen=True)
class CombinedScramble(Scramble):
    combiner = pregel.Sum

    def read(self, state, messages):
        return stir(state, sum(messages))


def scramble_case(seed, combined=False, text_ids=False, **options):
    """A program, edges and vertices. A third of the pool's ids are not in the graph."""
    draws = random.Random(seed)
    pool = [f"v{n}é" if text_ids else n * 1_000_003 for n in draws.sample(range(-50, 50), 18)]
    edges = [(*draws.choices(pool[:11], k=2), draws.randrange(10)) for _ in range(30)]
    options = {name: draws.choice(["create", "drop"]) for name in ("missing_source", "missing_target")} | options
    return (CombinedScramble if combined else Scramble)(pool, seed, **options), edges, pool[:12]


@dataclass(frozen=True)
class Diffusion(pregel.Program[float, float]):
    """Its sums show any change in their order. Some vertices send along edges, and some by id."""

    supersteps: int = 5
    share: float = 1.0
    by_id: bool = False
    combiner = pregel.Sum
    aggregators = {"total": pregel.Aggregator(pregel.Sum, float)}

    def compute(self, vertex, messages):
        vertex.value = sum(messages) + (vertex.random() - 0.5) * 10 ** (vertex.id % 7)
        vertex.aggregate("total", vertex.value)
        if vertex.superstep == self.supersteps:
            vertex.vote_to_halt()
        elif vertex.random() < self.share:
            vertex.send_to_neighbors(vertex.value / 7)
            if self.by_id:
                vertex.send(vertex.id % 5, vertex.value / 3)


def random_edges(vertices, count, seed=0):
    draws = random.Random(seed)
    return [(draws.randrange(vertices), draws.randrange(vertices)) for _ in range(count)]
