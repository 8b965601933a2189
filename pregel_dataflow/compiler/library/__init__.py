"""Python's built-in types and functions, written in the Python that compiles. None of this runs interpreted.

Each operation does what CPython does, or gives up, which leaves the work to the interpreter. A `raise` stands only
where CPython raises the same class.
"""

from pregel_dataflow.compiler.library import (  # noqa: F401 - they register themselves
    array_functions,
    builtins,
    columns,
    combinatorics,
    complex_numbers,
    counters,
    decimals,
    deques,
    dicts,
    formats,
    iterators,
    maths,
    numbers,
    ordering,
    python_objects,
    ranges,
    rationals,
    records,
    sets,
    text,
    text_search,
    time_formats,
    times,
    uuids,
)
