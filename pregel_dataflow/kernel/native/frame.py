"""The table of 64-bit words through which Python calls machine code. Most words are addresses of arrays."""

(
    OPERATION,
    COUNT,
    COUNTERS,
    GROW,
    PARAMETERS,
    # The stage.
    SUPERSTEP,
    NUM_VERTICES,
    NUM_EDGES,
    RANDOM_KEY,
    AGGREGATED,
    # The topology. With EDGE_STRIDE 0, all edges share one value.
    IDS,
    OFFSETS,
    SLOTS,
    TARGETS,
    EDGE_VALUES,
    EDGE_STRIDE,
    INCOMING,
    OUT_DEGREES,
    # The work.
    VERTICES,
    HASHES,
    VALUES_IN,
    BOUNDS,
    MESSAGES,
    POSITIONS,
    # The effects.
    VALUES_OUT,
    FLAGS,
    CELLS,
    PRESENT,
    PARTIALS,
    DEAD_EDGES,
    SIZE,
) = range(31)

INITIALIZE, FOLD, COMPUTE, GATHER = range(4)
"""The operations."""

HALTED, REMOVED = 1, 2
"""The bits of FLAGS."""

ROW, SENT, READ_COUNTS, WROTE_EDGES, BUFFERS = range(5)
"""The words of COUNTERS, which machine code changes. Each growing buffer then has three."""

ADDRESS, USED, CAPACITY = range(3)

HEAP = 0
"""The buffer that holds the items of lists and vectors. The logs follow it, in the order of `Spec.logs`."""
