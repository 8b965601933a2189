"""Louvain (Blondel et al., 2008) and Leiden (Traag et al., 2019) on a network that one vertex holds.

Nodes are numbered from 0. Modularity is that of a directed graph (Leicht and Newman, 2008), which is the usual one
if each edge is there both ways. Weights are shares of the total, and above 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

_ROUNDING = 1e-12
_FEW_MOVES = 0.01
"""Local moving stops once a sweep moves at most this share of the nodes. The next level is cheaper."""
_WORTH_A_CHANGE = 0.002
"""A search from earlier communities rearranges them only for a gain in modularity of more than this."""
_LEAST_RUNS, _LONGEST_RUN = 4096, 64


@dataclass
class Network:
    """A graph in CSR form: node v has links `offsets[v]` to before `offsets[v + 1]`. An edge is a link at both ends."""

    offsets: list[int]
    targets: list[int]
    weights: list[float]
    outs: list[float]
    """The weight that leaves each node, including the edges inside it. `ins` is the weight that enters it."""
    ins: list[float]
    most: int = 0
    """If it is not 0, no group may have more vertices than this. `sizes` then has those of each node."""
    sizes: list[int] = field(default_factory=list)


class Tally:
    """Sums link weights by group. The first `count` entries of `groups` are the groups with a weight above 0."""

    def __init__(self, size: int) -> None:
        self.weights, self.groups, self.count = [0.0] * size, [0] * (size + 1), 0
        self.near, self.marks = [0] * 64, [False] * 64
        """For each link of the node that was added last, the group at its end, and a mark for use within `add`."""

    def add(self, network: Network, node: int, groups: list[int], within: list[int] | None = None) -> None:
        """Adds the node's links. Those that leave its group of `within` count as links to its own group of `groups`.

        This is the search's hot spot. Each scattered read has a short loop of its own, in which the processor can wait
        for many of them at once.
        """
        first, degree = network.offsets[node], network.offsets[node + 1] - network.offsets[node]
        if degree > len(self.near):
            self.near, self.marks = [0] * (2 * degree), [False] * (2 * degree)
        targets, weights, totals, found, count = network.targets, network.weights, self.weights, self.groups, self.count
        near, marks = self.near, self.marks
        for at in range(degree):
            near[at] = groups[targets[first + at]]
        if within is not None:
            own, inside = groups[node], within[node]
            for at in range(degree):
                marks[at] = within[targets[first + at]] == inside
            for at in range(degree):
                near[at] = near[at] if marks[at] else own
        for at in range(degree):
            total = totals[group := near[at]]
            marks[at], totals[group] = total == 0, total + weights[first + at]
        for at in range(degree):
            found[count] = near[at]
            count += marks[at]
        self.count = count

    def clear(self) -> None:
        for at in range(self.count):
            self.weights[self.groups[at]] = 0.0
        self.count = 0


class Partition:
    def __init__(self, network: Network, groups: list[int], resolution: float) -> None:
        self.network, self.groups, self.resolution = network, groups, resolution
        self.sizes, self.totals = [0] * len(groups), [(0.0, 0.0)] * len(groups)
        """Each group's number of nodes, and its out- and in-weight."""
        self.vertices = [0] * (len(groups) if network.most else 0)
        for node, group in enumerate(groups):
            self.count(node, group, 1)
        self.empty = [group for group, size in enumerate(self.sizes) if not size]

    def count(self, node: int, group: int, sign: int) -> None:
        self.sizes[group] += sign
        if self.network.most:
            self.vertices[group] += sign * self.network.sizes[node]
        outs, ins = self.totals[group]
        self.totals[group] = outs + sign * self.network.outs[node], ins + sign * self.network.ins[node]

    def fits(self, node: int, group: int) -> bool:
        return not self.network.most or self.vertices[group] + self.network.sizes[node] <= self.network.most

    def place(self, node: int, links: Tally) -> bool:
        """Moves the node to the group where it adds most to the modularity. Returns whether its group changed."""
        own = best = self.groups[node]
        self.count(node, own, -1)
        outs, ins = self.resolution * self.network.outs[node], self.resolution * self.network.ins[node]
        margin = _ROUNDING * (self.network.outs[node] + self.network.ins[node])
        weights, groups, totals = links.weights, links.groups, self.totals
        most = weights[own] - outs * totals[own][1] - ins * totals[own][0] + margin
        for at in range(links.count):
            if weights[group := groups[at]] > most:  # No other group can win, so its totals need not be fetched.
                their_outs, their_ins = totals[group]
                if (gain := weights[group] - outs * their_ins - ins * their_outs) > most and self.fits(node, group):
                    best, most = group, gain
        if most < 0 and self.sizes[own]:
            best = self.empty.pop()
        elif best != own and not self.sizes[own]:
            self.empty.append(own)
        self.groups[node] = best
        self.count(node, best, 1)
        links.clear()
        return best != own


def move(network: Network, groups: list[int], order: list[int], resolution: float) -> None:
    """Local moving: visits each node, and visits it again after a neighbour moves to a group other than the node's."""
    partition, links = Partition(network, groups, resolution), Tally(len(groups))
    offsets, targets = network.offsets, network.targets
    due, moved = [True] * len(groups), len(groups)
    while moved > len(groups) * _FEW_MOVES:
        moved = 0
        for node in order:
            if due[node]:
                due[node] = False
                links.add(network, node, groups)
                if partition.place(node, links):
                    group, moved, first, near = groups[node], moved + 1, offsets[node], links.near
                    for at in range(offsets[node + 1] - first):
                        due[targets[first + at]] |= near[at] != group


def refined(network: Network, groups: list[int], order: list[int], resolution: float) -> list[int]:
    """Leiden's refinement: returns connected parts of the groups, in which lone nodes have joined their neighbours."""
    parts = list(range(len(groups)))
    partition, links = Partition(network, parts, resolution), Tally(len(groups))
    for node in order:
        if partition.sizes[parts[node]] == 1:
            links.add(network, node, parts, within=groups)
            links.weights[parts[node]] = 0.0  # This drops the links to other groups.
            partition.place(node, links)
    return parts


def renumbered(groups: list[int], limit: int) -> tuple[list[int], int]:
    """Returns the groups renumbered from 0 in order of their first members, and the number of groups."""
    numbers, count = [-1] * limit, 0
    for group in groups:
        if numbers[group] < 0:
            numbers[group], count = count, count + 1
    return [numbers[group] for group in groups], count


def contracted(network: Network, parts: list[int], count: int, spare: Network) -> Network:
    """Returns a network with a node for each part. It reuses `spare`'s lists, as compiled code frees none meanwhile."""
    firsts, nexts = [-1] * count, [-1] * len(parts)
    for node, part in enumerate(parts):
        firsts[part], nexts[node] = node, firsts[part]
    if len(spare.targets) < network.offsets[-1]:
        spare.targets, spare.weights = [0] * network.offsets[-1], [0.0] * network.offsets[-1]
    made, links, size = Network([0], spare.targets, spare.weights, [0.0] * count, [0.0] * count), Tally(count), 0
    made.most, made.sizes = network.most, [0] * (count if network.most else 0)
    for node, part in enumerate(parts if network.most else parts[:0]):
        made.sizes[part] += network.sizes[node]
    for part, node in enumerate(firsts):
        while node >= 0:
            made.outs[part] += network.outs[node]
            made.ins[part] += network.ins[node]
            links.add(network, node, parts)
            node = nexts[node]
        for at in range(links.count):
            if (other := links.groups[at]) != part:
                made.targets[size], made.weights[size], size = other, links.weights[other], size + 1
        links.clear()
        made.offsets.append(size)
    return made


def shuffled(count: int, random: Callable[[], float]) -> list[int]:
    """Returns the nodes in random order. Many nodes are shuffled in runs, whose links lie together in memory."""
    run = 1 + min(count // _LEAST_RUNS, _LONGEST_RUN)
    firsts = list(range(0, count, run))
    for at in range(1, len(firsts)):
        other = int(random() * (at + 1))
        firsts[at], firsts[other] = firsts[other], firsts[at]
    return [node for first in firsts for node in range(first, min(first + run, count))]


def levels_from(
    network: Network,
    groups: list[int],
    refines: bool,
    resolution: float,
    random: Callable[[], float],
    spares: list[Network],
) -> list[list[int]]:
    """Moves and contracts until nothing merges. Returns each input node's group at each level, the coarsest last."""
    levels: list[list[int]] = []
    nodes = list(range(len(groups)))
    while True:
        order = shuffled(len(groups), random)
        move(network, groups, order, resolution)
        parts, count = renumbered(refined(network, groups, order, resolution) if refines else groups, len(groups))
        if count == len(groups):
            return levels or [nodes]
        inherited = [0] * count
        for node, part in enumerate(parts):
            inherited[part] = groups[node]
        network, groups = (
            contracted(network, parts, count, spares[len(levels) % 2]),
            renumbered(inherited, len(groups))[0],
        )
        nodes = [parts[node] for node in nodes]
        levels.append(nodes)


def quality(network: Network, groups: list[int], resolution: float) -> float:
    """Returns the modularity, less a constant for self-loops."""
    totals, inner = Partition(network, groups, resolution).totals, 0.0
    for node, group in enumerate(groups):
        for at in range(network.offsets[node], network.offsets[node + 1]):
            inner += network.weights[at] * (groups[network.targets[at]] == group)
    return inner / 2 - resolution * sum(outs * ins for outs, ins in totals)


def best_levels(
    network: Network, refines: bool, resolution: float, tries: int, random: Callable[[], float]
) -> list[list[int]]:
    """Returns the levels of the best try. A try of Leiden makes two passes, the second from the result of the first."""
    best, most = [list(range(len(network.outs)))], -float("inf")
    spares = [Network([], [], [], [], []) for _ in range(2)]
    for _ in range(tries):
        levels = [list(range(len(network.outs)))]
        for _ in range(2 if refines else 1):
            levels = levels_from(network, list(levels[-1]), refines, resolution, random, spares)
        if (found := quality(network, levels[-1], resolution) if tries > 1 else 0.0) > most:
            best, most = levels, found
    return best


def connected(network: Network, groups: list[int]) -> list[int]:
    """Returns the connected parts of the groups, numbered in order of their first nodes."""
    parts, count, stack = [-1] * len(groups), 0, [0][:0]
    for first in range(len(groups)):
        if parts[first] < 0:
            parts[first], count = count, count + 1
            stack.append(first)
        while stack:
            node = stack.pop()
            for at in range(network.offsets[node], network.offsets[node + 1]):
                if parts[other := network.targets[at]] < 0 and groups[other] == groups[node]:
                    parts[other] = parts[node]
                    stack.append(other)
    return parts


def improved(
    network: Network, groups: list[int], resolution: float, tries: int, random: Callable[[], float]
) -> list[list[int]]:
    """Returns levels that stay close to the given groups, unless a bolder search is clearly better.

    It first only moves nodes and merges groups. Then it tries a pass of Leiden, and on a small network a fresh search.
    """
    spares = [Network([], [], [], [], []) for _ in range(2)]
    best = [connected(network, levels_from(network, groups, False, resolution, random, spares)[-1])]
    most = quality(network, best[-1], resolution)
    for attempt in range(1 + (tries > 1)):
        if attempt:
            levels = best_levels(network, True, resolution, tries, random)
        else:
            levels = levels_from(network, list(best[-1]), True, resolution, random, spares)
        if (found := quality(network, levels[-1], resolution)) > most + _WORTH_A_CHANGE:
            best, most = levels, found
        elif not attempt:
            best = [*levels[:-1], best[-1]]
    return best
