"""Times contenders in turn, so that a busy moment on the machine hits them alike."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor


def timed(action):
    started = time.perf_counter()
    result = action()
    return time.perf_counter() - started, result


def race(contenders, repeats, after=lambda name, result: None):
    """The seconds of each contender in each round. `after` checks and frees a result, off the clock."""
    seconds = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, action in contenders.items():
            took, result = timed(action)
            seconds[name].append(took)
            after(name, result)
    return seconds


def compared(table, work, against, ours, theirs=()):
    """Returns a row for that table of the manual, with each side's seconds in each round."""
    rounded = [[float(f"{seconds:.4g}") for seconds in side] for side in (ours, theirs)]
    return {"table": table, "work": work, "against": against, "ours": rounded[0], "theirs": rounded[1]}


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def rows_of(suite, scale, repeats):
    return list(suite(scale, repeats))
