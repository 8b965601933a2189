"""The layout of the frame: the 64-bit words through which Python calls machine code. A unit's own words follow."""

(
    THREAD,
    ROW,
    COUNT,
    LAST,  # whether no more rows follow in another call
    SENT,
    READ_COUNTS,
    READ_EDGES,
    STOPPED_AT,  # 1 more than the position in `Unit.lines` of the line at which the code gave up
    CAUSE,  # the address of a text that says why the code gave up, or 0
    # These describe scratch memory, which is reused for each vertex. CHUNKS heads the list of chunks to free.
    TOP,
    END,
    BASE,
    SPARE_END,
    SPARE_BASE,
    CHUNKS,
    SCRATCH_LEFT,
    # LOGGED counts the output bytes that BUDGET limits. PENDING counts the bytes that wait to be combined.
    LOGGED,
    PENDING,
    BUDGET,
    MOST_LOGGED,  # once LOGGED is above this, the code returns after the row so that Python can take the output
    # These serve calls back into Python.
    HOST,
    MAILBOX,
    TICKS,
    CLOCK,
    # SHARING is 1 while the fields and globals are being built.
    SHARING,
    HASH_BYTES,
    HASH_OF_NONE,
    DECIMAL_CONTEXT,  # the fingerprint of the thread's decimal context
    CHANGES,  # counts the changes to data that an eagerly run generator has read
    SIZE,
) = range(30)

WORDS = 8192

ADDRESS, USED, CAPACITY, COUNTED, ACCOUNT, EXPECTED, LANE_SIZE = range(7)
"""The words that describe a lane to which machine code appends. The lane begins with room for EXPECTED bytes.

ACCOUNT is the counter that its bytes are added to: LOGGED, PENDING, or 0 for none. COUNTED is how many were added.
"""

HALTED, REMOVED, TOUCHED = 1, 2, 4
"""Flags that record what happened to a vertex in a call."""

POLL = -1
"""The request that only lets Python handle signals."""

MOST_PENDING = 1 << 25
