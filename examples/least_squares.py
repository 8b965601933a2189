"""Alternating least squares: a few factors for each user and item, whose products predict the ratings.

An edge leads from a user to an item, and its value is the rating. The two sides take turns.

    python examples/least_squares.py
    pregel run examples/least_squares.py:Factors ratings.csv --edge-value rating
"""

from dataclasses import dataclass

import numpy as np

import pregel_dataflow as pregel


@dataclass(frozen=True)
class Factors(pregel.GasProgram[pregel.Vector["rank"], np.ndarray]):
    rank: int = 2
    penalty: float = 0.1
    rounds: int = 10

    combiner = pregel.Sum
    gather_edges = scatter_edges = "both"

    def initial_value(self, vertex):
        return np.array([vertex.random() for _ in range(self.rank)])

    def gather(self, edge):
        """One rating's part of the normal equations: a matrix, with their right side as its last column."""
        theirs = edge.neighbor.value
        return np.outer(theirs, np.concatenate((theirs, np.array([float(edge.value)])))).ravel()

    def apply(self, vertex, total):
        if total is not None and self.has_turn(vertex):
            equations = total.reshape(self.rank, self.rank + 1)
            vertex.value = np.linalg.solve(equations[:, :-1] + self.penalty * np.eye(self.rank), equations[:, -1])

    def scatter(self, edge):
        return self.has_turn(edge.vertex) and edge.vertex.superstep + 1 < 2 * self.rounds

    def has_turn(self, vertex):
        is_user = vertex.out_degree > 0
        return is_user == (vertex.superstep % 2 == 0)


if __name__ == "__main__":
    ratings = [("ann", "Alien", 5), ("ann", "Heat", 1), ("bob", "Alien", 4), ("bob", "Up", 2), ("cy", "Heat", 4)]
    factors = pregel.run(Factors(), pregel.Graph(ratings)).to_dict()
    print({(user, item): round(float(factors[user] @ factors[item]), 1) for user, item, _ in ratings})
