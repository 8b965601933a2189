"""Decimals, complex numbers, `math` and sets give CPython's results in machine code, each on many hard inputs."""

import cmath
import decimal
import math
import random
import statistics
from decimal import Decimal

import pytest

import pregel_dataflow as pregel

ROWS = 500
ROUNDINGS = [getattr(decimal, name) for name in dir(decimal) if name.startswith("ROUND_")]


@pytest.fixture(autouse=True)
def unoptimized(monkeypatch):
    """LLVM's optimizer would take half of the time."""
    monkeypatch.setattr("pregel_dataflow.compiler.machine_code._EFFORT", 0)


class Table(pregel.Program[object, int]):
    """Vertex n applies `function` to row n."""

    def __init__(self, function, rows):
        self.function, self.rows = function, rows

    def initial_value(self, vertex):
        return None

    def compute(self, vertex, messages):
        vertex.value = self.function(*self.rows[vertex.id])
        vertex.vote_to_halt()


def assert_as_python(function, draw):
    """Rows on which Python raises are left out."""
    draws, rows, expected = random.Random(1), [], []
    while len(rows) < ROWS:
        row = draw(draws)
        try:
            expected.append(repr(function(*row)))
        except (ArithmeticError, ValueError):
            continue
        rows.append(row)
    found = pregel.run(Table(function, rows), pregel.Graph([], range(ROWS)), compile=True, spot_check=False).to_dict()
    for at, row in enumerate(rows):
        assert repr(found[at]) == expected[at], (row, found[at], expected[at])


def a_decimal(draws):
    size = draws.choice([1, 1, 2, 3, 5, 9, 15, 19, 20, 27, 28, 28, 31, 56])
    digits = "".join(draws.choices(draws.choice(["0123456789", "0123456789", "09", "05", "9", "0001"]), k=size))
    exponent = draws.choice([0, -2, -2, 1, -size, 1 - size, draws.randint(-45, 12)])
    return Decimal(f"{draws.choice('+-')}{digits}E{exponent}")


def a_float(draws):
    usual = draws.uniform(-9, 9)
    tie = (draws.randint(-9999, 9999) + 0.5) / 10 ** draws.randrange(4)
    extreme = draws.choice([0.0, -0.0, 1.0, 2.0**-53, 2.0**53, 5e-324, 1.7976931348623157e308, math.inf, math.nan])
    return draws.choice([usual, usual, usual * 10.0 ** draws.randint(-20, 20), float(round(usual)), tie, extreme])


def an_int(draws):
    return draws.choice(
        [draws.randint(-3, 70), draws.getrandbits(draws.randint(1, 63)), draws.getrandbits(31) ** 2 - 1]
    )


def of_decimals(case, a, b, n, rounding):
    if case == 0:
        return [a + b, a - n, a * b, -a, abs(b), a.normalize(), a.min(b), a.max(n), a.scaleb(n)]
    if case == 1:
        return [a / b, n / b]
    if case == 2:
        return [a // b, a % b, *divmod(n, b)]
    if case == 3:
        return [(a or b or a + 1) ** n]
    if case == 4:
        return [a.quantize(b, rounding), round(a, n)]
    if case == 5:
        return [a.to_integral_value(rounding=rounding), a.copy_sign(b)]
    if case == 6 and a.adjusted() < 18:
        return [int(a), round(a), math.floor(a), math.ceil(a)]
    return [float(a), hash(a), a < b, a == b, a >= float(b), a > n]


def decimal_row(draws):
    a = a_decimal(draws)
    b = draws.choice([a_decimal(draws), a_decimal(draws), a.copy_negate(), Decimal(a.as_tuple()._replace(exponent=-2))])
    return draws.randrange(8), a, b, draws.randint(-40, 40), draws.choice(ROUNDINGS)


def test_decimals():
    assert_as_python(of_decimals, decimal_row)


def of_floats(case, x, y, z, n, m):
    if case == 0:
        return [math.fsum([x, y, z, -x, y * 1e-17]), statistics.fmean((x, y, z))]
    if case == 1:
        return [math.hypot(x, y), math.dist([x, y, z], (z, 1, y))]
    if case == 2:
        return [math.fmod(x, y), math.remainder(x, y), math.exp2(z) if z < 99 else 0.0]
    if case == 3:
        return [*math.modf(x), *math.frexp(x), math.ulp(x), math.nextafter(x, y), math.cbrt(x), math.ldexp(y, n % 99)]
    if case == 4:
        return [round(x, n % 5), round(x, n % 23 - 2), round(n // 2, m % 7 - 5)]
    if case == 5:
        return [math.isqrt(n), pow(-n, m, m // 3 + n // 3), (n * m - 7) % (3 - m), math.lcm(n % 999, m % 999, 6)]
    return [math.comb(n % 80, m % 40) % 997, math.perm(n % 30, m % 30) % 997, math.factorial(n % 25) % 997]


def test_math():
    assert_as_python(of_floats, lambda x: (x.randrange(7), a_float(x), a_float(x), a_float(x), an_int(x), an_int(x)))


def of_complex_numbers(case, a, b, x):
    if case == 0:
        return [a + b, x - a, a - x, a * b, x * a, -a.conjugate(), sum([x, 0.1, a, 3, b, x, a]), complex(a.imag, 2)]
    if case == 1:
        return [a / b, x / b, a / x]
    if case == 2:
        return [a**x, b**2]
    if case == 3:
        return [cmath.sqrt(a), cmath.exp(b * 1j), cmath.rect(x, a.real), *cmath.polar(a)]
    return [abs(a), hash(a), a == b, a == x, bool(a)]


def test_complex_numbers():
    def finite(draws):
        return x if 1e-30 < abs(x := a_float(draws)) < 1e30 else draws.choice([0.0, -0.0])

    def row(draws):
        a, b = (complex(finite(draws), finite(draws)) for _ in range(2))
        return draws.randrange(5), a, b, finite(draws)

    assert_as_python(of_complex_numbers, row)


def of_sets(first, second, steps):
    a, b, seen = set(first), set(second), []
    for step, n in steps:
        if step == 0:
            a.add(n)
        elif step == 1:
            a.discard(n)
        elif step == 2:
            a, b = b, a | b
        elif step == 3:
            a &= b
        elif step == 4:
            a, b = b - a, a
        elif step == 5:
            seen += [n in a, len(a & b), len(b | a), len(a - b), len(a ^ b), a <= b]
        else:
            seen += sorted(a)
    return [*seen, *a, *b]


def test_a_set_has_the_same_order_whenever_its_table_is_built():
    def row(draws):
        limit = draws.choice([10, 100, 10**6])
        first, second = ([draws.randrange(-3, limit) for _ in range(draws.choice([0, 3, 20, 90]))] for _ in range(2))
        steps = [(draws.randrange(7), draws.randrange(2 * limit)) for _ in range(draws.randrange(5))]
        return sorted(set(first)), sorted(set(second)) + second[: draws.randrange(2)], steps

    assert_as_python(of_sets, row)


class Spread(pregel.GasProgram[tuple[frozenset[int], complex], tuple[int, complex]]):
    """The stored sets outlive the vertices that read them."""

    combiner = pregel.Sum
    aggregators = {"total": pregel.Aggregator(pregel.Sum, complex, sticky=True)}

    def initial_value(self, vertex):
        return frozenset(range(0, 9 * vertex.id, 8)), 1j * vertex.id

    def gather(self, edge):
        seen, phasor = edge.neighbor.value
        return sum(seen) % 29, phasor / 2

    def apply(self, vertex, total):
        vertex.value = frozenset(range(0, 9 * total[0], 8)), total[1]
        vertex.aggregate("total", total[1])

    def scatter(self, edge):
        return edge.vertex.superstep < 6


@pytest.mark.slow
def test_sets_and_complex_numbers_are_stored_and_summed():
    graph = pregel.Graph([(n, (n + step) % 20) for n in range(20) for step in (1, 2, 7)])
    ours, python = (pregel.run(Spread(), graph, compile=compile) for compile in (True, False))
    assert ours.to_dict() == python.to_dict()
    assert ours.aggregated["total"] == python.aggregated["total"] != 0
