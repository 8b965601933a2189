"""The options of `run`, which documents them."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import pregel_dataflow as pregel
from pregel_dataflow.api.progress import Progress
from pregel_dataflow.driver.spans import EXCHANGES
from pregel_dataflow.errors import PregelError, nearest
from pregel_dataflow.storage.memory import UNLIMITED

_LEAST_MEMORY = 1024
"""A smaller number is far more likely to lack its unit than to be meant."""


@dataclass(frozen=True)
class RunOptions:
    compile: bool | Literal["auto"]
    max_supersteps: int | None
    seed: int
    checkpoint_dir: str | os.PathLike[str] | None
    checkpoint_every: int | None
    resume: bool
    combine_at: str
    memory: int | str | None
    message_budget: int | str | None
    progress: bool | Progress
    trace: bool | Literal["auto"]
    spot_check: bool
    profile: bool
    exchange: str
    ports: range | None
    schedule: str
    whole_vertices: bool = False
    """Whether each vertex is to hold all the edges that it may need, even if it is a hub. Users cannot set this."""

    def __post_init__(self) -> None:
        if self.compile not in ("auto", True, False):
            raise PregelError(f"compile must be 'auto', True or False, not {self.compile!r}")
        if not isinstance(self.seed, int):
            raise PregelError(f"seed must be an int, not {self.seed!r}")
        for name, least in (("max_supersteps", 0), ("checkpoint_every", 1)):
            if (value := getattr(self, name)) is not None and (not isinstance(value, int) or value < least):
                raise PregelError(f"{name} must be a whole number of at least {least}, not {value!r}")

        bytes_of(self.memory)
        bytes_of(self.message_budget, "message_budget", least=0)

        if self.checkpoint_dir is None and (self.resume or self.checkpoint_every is not None):
            raise PregelError(f"{'resume' if self.resume else 'checkpoint_every'} needs a checkpoint_dir")
        if self.checkpoint_dir is not None and not os.fspath(self.checkpoint_dir):
            raise PregelError("checkpoint_dir is empty; name a directory")

        if self.exchange not in EXCHANGES:
            raise PregelError(f"exchange must be one of {', '.join(EXCHANGES)}, not {self.exchange!r}")
        ports = self.ports
        if ports is not None and not (isinstance(ports, range) and 0 < ports.start < ports.stop <= 65536):
            raise PregelError(f"ports must be a range within 1 to 65535, as in range(7100, 7200), not {ports!r}")


def checked_names(run_options: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """Refuses a name that `run` lacks, for a call that runs only later. `own` has that call's other options."""
    known = list(inspect.signature(pregel.run).parameters)[2:]
    for name in run_options.keys() - known:
        raise PregelError(f"there is no option {name!r}. {nearest(name, [*own, *known])}")
    return dict(run_options)


def bytes_of(memory: object, option: str = "memory", least: int = _LEAST_MEMORY) -> int | None:
    """Reads the size that an option has. As in Spark's settings, "2g" and "2GB" both mean 2 GiB."""
    if memory is None:
        return None
    size = re.fullmatch(r"(\d*\.?\d+(?:e\+?\d+)?) ?(?:([kmgt])i?)?b?", str(memory).strip().lower())
    if not size:
        raise PregelError(f"{option} must be a number of bytes, or a size such as '2GB', not {memory!r}")
    count = int(float(size[1]) * 1024 ** " kmgt".index(size[2] or " "))
    if count < least:
        raise PregelError(f"{option} must be at least {least:,} bytes, not {memory!r}. Is its unit missing?")
    return min(count, UNLIMITED)
