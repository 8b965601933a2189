"""What the Beam runner needs of the API. It is a baseline, and is imported only if a run asks for it."""

from __future__ import annotations

from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from pregel_dataflow.api.options import RunOptions
from pregel_dataflow.errors import PregelError
from pregel_dataflow.plan.lineage import Plan
from pregel_dataflow.plan.place import Place


def adapt(options: RunOptions) -> RunOptions:
    """Refuses the options that Beam lacks, and returns the others as Beam needs them."""
    refusals = {
        "keeps no checkpoints; leave out checkpoint_dir": options.checkpoint_dir is not None,
        "leaves memory to Beam; leave out memory": options.memory is not None,
        "always shuffles; leave out exchange='direct'": options.exchange == "direct",
        "always interprets; leave out compile=True": options.compile is True,
        "has no profiler; leave out profile": options.profile,
        "has no blocks; leave out schedule='async'": options.schedule == "async",
    }
    for reason, applies in refusals.items():
        if applies:
            raise PregelError(f"the beam runner is a baseline and {reason}")
    return replace(options, compile=False, whole_vertices=True)


def load(plan: Plan, place: Place) -> Any:
    if find_spec("apache_beam") is None:
        raise PregelError("the beam runner needs Apache Beam: pip install apache-beam")
    from pregel_dataflow.baseline.graph import BeamGraph

    return BeamGraph(lambda: plan.load(Place()), place.pipeline_options)
