"""The `pregel` command as a process of its own, which `python -m pregel_dataflow` also starts."""

import atexit
import gc

from pregel_dataflow.cli.main import main


def start() -> None:
    # Collecting garbage among the imported modules, as they load and again at the end, takes a fifth of a short run.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    main(prog_name="pregel")


if __name__ == "__main__":
    start()
