"""Times contenders in turn, so that a busy moment on the machine hits them alike."""

import statistics
import threading
import time
from contextlib import contextmanager, suppress

import psutil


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


def report(work, peer, ours, theirs, unit="s"):
    """Prints a table row: both medians, and the median and range of the rounds' ratios."""
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    cells = [f"{statistics.median(values):.3g} {unit}" for values in (ours, theirs)]
    spread = f"{min(ratios):.3g} to {max(ratios):.3g}" if len(ratios) > 1 else "one round"
    print(f"| {work} | {peer} | {' | '.join(cells)} | {statistics.median(ratios):.3g}x | {spread} |", flush=True)


@contextmanager
def sampling(sample, seconds=0.5):
    """Within it, another thread calls `sample` at that interval."""
    done = threading.Event()

    def watch():
        while not done.wait(seconds):
            sample()

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


@contextmanager
def peak_memory(pid):
    """Yields a list that ends up with the peak, in GiB, of a process and its children. Shared pages count once."""
    peak, root = [0.0], psutil.Process(pid)

    def sample():
        with suppress(psutil.Error):
            total = sum(each.memory_full_info().pss for each in (root, *root.children(recursive=True)))
            peak[0] = max(peak[0], total / 2**30)

    with sampling(sample):
        yield peak
