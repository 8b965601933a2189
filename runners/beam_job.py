"""Runs a program as one Beam pipeline for each superstep.

    python runners/beam_job.py ALGORITHM EDGES [options of `pregel run`] [-- Beam's pipeline options]

See docs/reference/compare.md.
"""

import sys

from pregel_dataflow.cli.main import main

if __name__ == "__main__":
    words = sys.argv[1:]
    cut = words.index("--") if "--" in words else len(words)
    main(["run", "--runner=beam", *words[:cut], *(f"--pipeline-option={word}" for word in words[cut + 1 :])], "pregel")
