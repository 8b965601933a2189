"""Each program is compiled once and given many seeded hard inputs. The expected answers are the interpreter's."""

import calendar
import math
import random
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import pregel_dataflow as pregel

ROWS = 400
ALPHABETS = "ab, ", "aB c1_'", " \t\n\r\x1c\x1fa", "aé日😀 \x85\u2028\xa0", "+-09"


def hard_text(draws):
    return "".join(draws.choices(draws.choice(ALPHABETS), k=draws.choice([0, 1, 2, 5, 20, 90])))


def hard_float(draws):
    power = 10.0 ** draws.randint(-6, 17)
    tie = (draws.randrange(10**4) + 0.5) / 10 ** draws.randrange(5)
    special = draws.choice([0.0, math.inf, math.nan, 2.0 ** draws.randint(-20, 60)])
    return draws.choice([1, -1]) * draws.choice([draws.random() * power, math.nextafter(power, 0), tie, special])


class Cases(pregel.Program[int, int]):
    row_type = tuple[int, str]

    def __init__(self):
        draws = random.Random(1)
        self.rows = [self.draw(draws) for _ in range(ROWS)]

    def compute(self, vertex, messages):
        vertex.emit((vertex.id, "|".join(self.answers(*self.rows[vertex.id]))))
        vertex.vote_to_halt()


class Texts(Cases):
    def draw(self, draws):
        text = hard_text(draws)
        return text, text[draws.randrange(3) :][: draws.randrange(3)], draws.randint(-7, 12), draws.randint(-99, 99)

    def answers(self, s, t, i, j):
        found = [str(s.find(t, i, j)), str(s.rfind(t, j)), str(s.count(t, i)), str(s.endswith(t, i, j))]
        changed = [s.replace(t, "é", i), s.strip(t), s.title(), s.center(j, "*"), s.zfill(i), s[j::-2]]
        grown = s
        for at in range(len(s)):
            before, grown = grown, grown + s[at]
            if at % 40 == 0:
                changed.append(before + "!" + grown[:-1] + "?")
        return [*found, *changed, grown, *s.rsplit(None, i), *s.splitlines(True)]


class Numbers(Cases):
    def draw(self, draws):
        whole = draws.choice([0, -(2**63), draws.randint(-(10 ** draws.randint(1, 18)), 10**6)])
        return hard_float(draws), whole, Decimal(whole).scaleb(draws.randint(-9, 1))

    def answers(self, x, n, amount):
        percent = "%-5d|%+08.1f%%|%s" % (n, x, n)  # noqa: UP031
        method = "{1:X} {0:.3g} {name:>9}".format(x, n, name="é")
        return [f"{x} {x:,.2f} {x:.4e} {n:+08d} {amount:>12,.2f} {float(str(x))} {int(f' {n}')}", percent, method]


class Times(Cases):
    def draw(self, draws):
        time = timedelta(draws.randrange(3652059), draws.randrange(86400), draws.choice([0, 1, 500, 123000]))
        return datetime.min + time, draws.randint(-2, 13), draws.choice([0.5, -2.5, draws.random() * 99])

    def answers(self, moment, i, x):
        span = timedelta(hours=x, microseconds=i / 2)
        found = [f"{moment} {moment:%d.%m.%Y} {span} {span * x} {span / (i or 2)} {datetime.fromtimestamp(x, UTC)}"]
        with suppress(ValueError):
            found.append(str(datetime.fromisoformat(moment.isoformat() + "Z" * (i & 1))))
            found.append(str(datetime.strptime(f"{moment.year}/{i:02d}/{moment.day}", "%Y/%m/%d")))
        with suppress(ValueError):
            found.append(str(date(moment.year, 1, 29).replace(month=i)))
        return [*found, str(calendar.monthrange(moment.year, moment.month)[1])]


@pytest.mark.parametrize("cases", [Texts, Numbers, Times])
def test_the_answers_are_those_of_python(cases):
    program = cases()
    result = pregel.run(program, pregel.Graph([], range(ROWS)), compile=True, spot_check=False)
    expected = {id: "|".join(program.answers(*row)) for id, row in enumerate(program.rows)}
    assert dict(result.emitted.to_list()) == expected
