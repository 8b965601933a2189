"""The layout of the frame: the 64-bit words through which Python calls machine code. A unit's own words follow."""

(
    THREAD,  # Python's state for this thread, or 0 while the thread holds Python's lock
    ROW,
    COUNT,
    LAST,  # whether no more rows follow in another call
    SENT,
    READ_COUNTS,
    READ_EDGES,
    STOPPED_AT,  # 1 more than the position in `Unit.lines` of the line at which the code gave up
    CAUSE,  # the address of a text that says why the code gave up, or 0
    LINE,  # in a profiled unit, 1 more than the position in `Unit.lines` of the line that is running, or 0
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
    # These serve calls through Python. `library/interpreter_lock.py` and `library/python_objects.py` explain them.
    OBJECTS,
    TEMPORARIES,
    HANDLES,
    HANDLES_ROW,
    REMEMBERED,
    COPIES,
    OPEN_CALLS,
    PYTHON_CALLS,  # how many there have been
    HAS_CALLED,
    LOCKED_AT,
    POLL,
    POLLED_AT,
    TICKS,
    # The code measures its pace from the time PACE_SINCE, when it was at PACE_ROW. If a row takes more than
    # SLOWEST_PACE nanoseconds, and that is not 0, it returns after the row with the pace in PACE.
    PACE_SINCE,
    PACE_ROW,
    SLOWEST_PACE,
    PACE,
    # SHARING is 1 while the fields and globals are being built.
    SHARING,
    HASH_BYTES,
    HASH_OF_NONE,
    DECIMAL_CONTEXT,  # the fingerprint of the thread's decimal context
    CHANGES,  # counts the changes to data that an eagerly run generator has read
    SIZE,
) = range(44)

WORDS = 8192

ADDRESS, USED, CAPACITY, COUNTED, ACCOUNT, EXPECTED, LANE_SIZE = range(7)
"""The words that describe a lane to which machine code appends. The lane begins with room for EXPECTED bytes.

ACCOUNT is the counter that its bytes are added to: LOGGED, PENDING, or 0 for none. COUNTED is how many were added.
"""

HALTED, REMOVED, TOUCHED = 1, 2, 4
"""Flags that record what happened to a vertex in a call."""

LONG_TEXT = 0
"""The place in the list at REMEMBERED of the last long text that was passed to Python."""

MOST_PENDING = 1 << 25

PACE_NANOSECONDS = 4_000_000
"""The pace is measured over at least this long."""
