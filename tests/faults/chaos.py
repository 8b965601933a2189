"""Inflicts seeded random faults on runs on a local cluster, and checks each answer against the reference model."""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click

SUPERSTEPS = 30


def random_faults(draws, kinds):
    return [(superstep, draws.random() * 0.3, draws.choice(kinds)) for superstep in draws.sample(range(28), 10)]


@click.command(help=__doc__)
@click.option("--faults", default=50, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(faults, seed):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from victim import expected, launch

    draws, inflicted, answers = random.Random(seed), Counter(), 0
    while inflicted.total() < faults:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            options = {"checkpoint_dir": f"{scratch}/saved", "checkpoint_every": draws.randint(3, 9), "resume": True}
            kinds, death = ["executor", "worker", "block files"], (draws.randrange(9, 20), draws.random(), "driver")
            plain, first, second = ({"supersteps": SUPERSTEPS, "faults": random_faults(draws, kinds)} for _ in range(3))
            first["faults"].append(death)
            for plans in ([plain, first | {"options": options}], [second | {"options": options}]):
                for event in launch(scratch, plans)[0]:
                    if "fault" in event:
                        inflicted[event["fault"]] += 1
                    elif event["answer"] == expected(SUPERSTEPS):
                        answers += 1
                    else:
                        raise click.ClickException(f"wrong answer after {plans}: {event}")
        click.echo(f"{inflicted.total()} faults {dict(inflicted)}; {answers} answers, all right")


if __name__ == "__main__":
    main()
