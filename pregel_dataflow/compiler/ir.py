"""Writes LLVM IR as text. Every value is a sequence of 64-bit words."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pregel_dataflow.compiler.frame import LINE

UNLIKELY = ", !prof !0"
INVARIANT = ", !invariant.load !1"
IN_FRAME, ELSEWHERE = ", !tbaa !5", ", !tbaa !6"
"""Alias tags for loads and stores. They let the frame's words stay in registers while a loop stores elsewhere."""
_LONG = 120
"""A function with more instructions than this is not inlined, since LLVM would take long and gain little."""
_OPEN = re.compile(r"<(\d+)>|@(f\d+)\(")
"""A number that was left open, or a call of one of the module's functions."""
_METADATA = """!0 = !{!"branch_weights", i32 1, i32 2000}
!1 = !{}
!2 = !{!"memory"}
!3 = !{!"frame", !2}
!4 = !{!"elsewhere", !2}
!5 = !{!3, !3, i64 0}
!6 = !{!4, !4, i64 0}"""


@dataclass(eq=False)
class Block:
    label: str
    lines: list[str] = field(default_factory=list)


class Function:
    """An IR function. It takes the frame and `arity` words, and returns a success flag and `results` words."""

    def __init__(self, arity: int, attributes: str = "") -> None:
        self.name, self.attributes = "", attributes
        self.arguments = [f"%a{at}" for at in range(arity)]
        self.results = 0
        self.python_calls: dict[str, bool] = {}
        """The functions that its library code calls through Python, and whether it always does."""
        self.lasting: set[str] = set()
        """The words that it loads from fields and globals. What such a word points to stays the same for the run."""
        self.blocks: list[Block] = []
        self._names = 0
        self.entry, self.start, self.failure = self.new_block(), self.new_block(), self.new_block()

    def new_block(self) -> Block:
        self.blocks.append(Block(f"b{len(self.blocks)}"))
        return self.blocks[-1]

    def new_name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    @property
    def returns(self) -> str:
        return f"{{{', '.join(['i64'] * (self.results + 1))}}}"

    def __str__(self) -> str:
        """Returns the function's IR from its parameter list on, without its name."""
        parameters = ", ".join(["ptr noalias dereferenceable(65536) %frame", *(f"i64 {x}" for x in self.arguments)])
        endings = {self.entry: f"br label %{self.start.label}", self.failure: f"ret {self.returns} zeroinitializer"}
        long = sum(len(block.lines) for block in self.blocks) > _LONG and not self.attributes
        lines = [f"({parameters}) nounwind {'noinline' if long else self.attributes} {{"]
        for block in self.blocks:
            lines += [f"{block.label}:", *block.lines, *([endings[block]] if block in endings else [])]
        return "\n".join([*lines, "}"])


class Module:
    def __init__(self) -> None:
        self._functions: list[Function] = []
        self._declarations: dict[str, str] = {}
        self._texts: dict[bytes, str] = {}
        self._numbers: list[Callable[[], int]] = []

    def add(self, function: Function) -> Function:
        """Adds a function, after all those that it calls."""
        function.name = f"f{len(self._functions)}"
        self._functions.append(function)
        return function

    def later(self, number: Callable[[], int]) -> str:
        """Returns a word that stands for a number, which is worked out only once all types are known."""
        self._numbers.append(number)
        return f"<{len(self._numbers) - 1}>"

    def declare(self, name: str, returns: str, parameters: Sequence[str]) -> None:
        self._declarations[name] = f"declare {returns} @{name}({', '.join(parameters)}) nounwind"

    def define(self, name: str, code: str) -> None:
        """Adds a function that is written in IR by hand."""
        self._declarations[name] = code

    def export(self, name: str, function: Function) -> None:
        """Defines an entry point for Python. It is called with the GIL held, and releases the GIL while it runs."""
        self.declare("PyEval_SaveThread", "i64", [])
        self.declare("PyEval_RestoreThread", "void", ["i64"])
        self._declarations["linked"] = "define i64 @linked() { ret i64 ptrtoint (ptr @PyEval_SaveThread to i64) }"
        self._declarations[name] = f"""define i64 @{name}(ptr noalias %frame) nounwind {{
            %thread = call i64 @PyEval_SaveThread()
            store i64 %thread, ptr %frame
            %result = call {function.returns} @{function.name}(ptr %frame)
            %ok = extractvalue {function.returns} %result, 0
            %saved = load i64, ptr %frame
            %has_lock = icmp eq i64 %saved, 0
            br i1 %has_lock, label %done, label %lock
        lock:
            call void @PyEval_RestoreThread(i64 %saved)
            br label %done
        done:
            ret i64 %ok
        }}"""

    def export_sampler(self) -> None:
        """Defines a function for another thread, which counts how often it finds each LINE until that is negative."""
        self.declare("usleep", "i32", ["i32"])
        self._declarations["sample"] = f"""define i64 @sample(ptr %frame, ptr %counts) nounwind {{
            %cell = getelementptr i64, ptr %frame, i64 {LINE}
            br label %look
        look:
            call i32 @usleep(i32 100)
            %line = load volatile i64, ptr %cell
            %ended = icmp slt i64 %line, 0
            br i1 %ended, label %done, label %count
        count:
            %counter = getelementptr i64, ptr %counts, i64 %line
            %old = load i64, ptr %counter
            %new = add i64 %old, 1
            store i64 %new, ptr %counter
            br label %look
        done:
            ret i64 0
        }}"""

    def text(self, data: bytes) -> str:
        """Returns the address of a constant that holds these bytes and a terminating zero."""
        return f"ptrtoint (ptr {self._texts.setdefault(data, f'@t{len(self._texts)}')} to i64)"

    def __str__(self) -> str:
        texts = [
            f'{name} = private constant [{len(data) + 1} x i8] c"{"".join(map(_escaped, data))}\\00"'
            for data, name in self._texts.items()
        ]
        names: dict[str, str] = {}
        codes: dict[tuple[str, str], str] = {}

        def filled(found: re.Match[str]) -> str:
            return str(self._numbers[int(found[1])]()) if found[1] else f"@{names[found[2]]}("

        for each in self._functions:  # functions for different types often have the same code
            names[each.name] = codes.setdefault((each.returns, _OPEN.sub(filled, str(each))), each.name)
        functions = [f"define internal {returns} @{name}{code}" for (returns, code), name in codes.items()]
        declarations = [_OPEN.sub(filled, code) for code in self._declarations.values()]
        return "\n".join([*texts, *declarations, *functions, _METADATA])


def _escaped(byte: int) -> str:
    return f"\\{byte:02X}"
