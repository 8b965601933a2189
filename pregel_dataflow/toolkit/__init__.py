"""What the built-in algorithms use besides programs, for those who write algorithms of their own."""

from pregel_dataflow.compiler.array_loops import compiled
from pregel_dataflow.storage.ids import locate, ranked
from pregel_dataflow.toolkit.entities import tracked
from pregel_dataflow.toolkit.labels import AsIds, labelled
from pregel_dataflow.toolkit.options import as_id, as_ids, graph_of_pairs, is_table, rows_of, unknown_ids

__all__ = [
    "AsIds",
    "as_id",
    "as_ids",
    "compiled",
    "graph_of_pairs",
    "is_table",
    "labelled",
    "locate",
    "ranked",
    "rows_of",
    "tracked",
    "unknown_ids",
]
