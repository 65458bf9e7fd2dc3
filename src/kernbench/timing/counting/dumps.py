"""Reading what callgrind has counted."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

# Their work depends on all that the process has allocated before, by 2% of a short NumPy call.
_HEAP_SEARCH = ("_int_malloc", "_int_free", "_int_realloc", "malloc_consolidate", "unlink_chunk")
_INCIDENTAL = (
    # Their keys are hashed by address, so a longer path can make two collide: 6% of np.add.
    *("PyContextVar_Get", "_PyType_Lookup", "PyArrayIdentityHash_GetItem"),
    # Python tunes its bytecode now and then, at times that earlier code decides.
    *("_PyCode_Quicken", "_Py_Specialize_Precall", "_Py_Specialize_Call"),
)


@dataclass(frozen=True)
class Dump:
    events: Counter[str]
    functions: Counter[str]
    """The instructions of each one itself, without those that it calls."""


def instructions(text: str) -> int:
    """Read only a dump's total, which is quick even while everything is being simulated."""
    return int(text.rpartition("totals:")[2].split()[0])


def parse(text: str) -> Dump:
    found, lines = Dump(Counter(), Counter()), iter(text.splitlines())
    library = function = callee = ""
    names: list[str] = []

    def costs(line: str) -> dict[str, int]:
        return dict(zip(names, map(int, line.split()[1:]), strict=False))

    for line in lines:
        if line.startswith("events:"):
            names = line.split()[1:]
        elif line.startswith("ob="):
            library = PurePath(line[3:]).name.partition(".")[0]
        elif line.startswith("fn="):
            function = _name(line[3:], library)
        elif line.startswith("cfn="):
            callee = line[4:]
        elif line.startswith("calls="):
            # The next line has the whole cost of the callee, whose parts are listed too.
            whole = next(lines, "")
            if callee.startswith(_INCIDENTAL) and not function.startswith(_INCIDENTAL):
                found.events.subtract(costs(whole))
        elif line[:1].isdigit() and not function.startswith(_HEAP_SEARCH):
            counts = costs(line)
            found.events.update(counts)
            if not function.startswith(_INCIDENTAL):
                found.functions[function] += counts.get("Ir", 0)
    return found


def _name(function: str, library: str) -> str:
    if function.startswith(("0x", "???")):
        return "code compiled at run time" if library in ("???", "") else f"code in {library}"
    # Callgrind adds the depth of a recursion after a quote.
    return function.partition("'")[0][:100]
