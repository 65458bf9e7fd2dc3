"""The files of saved calls: calls.json, and a numbered .npy file for each array's values.

No path is stored, so no values are read from outside the folder.
"""

from __future__ import annotations

import dataclasses
import json
import math
import re
import sys
from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from kernbench.arrays import dtypes, frameworks, packed, tree
from kernbench.arrays.dtypes import Host
from kernbench.capture.stored_arrays import ALIGNMENT, StoredArray
from kernbench.errors import UsageError, first_line
from kernbench.support import files
from kernbench.tensors.tracking import Role

FORMAT = 1
INDEX = "calls.json"
_LARGEST_INDEX = files.SizeLimit(64 << 20, "save fewer calls")
Encoded = Any
"""Plain JSON. A dict has one key, which names the kind of value that it stands for."""
Readers = Mapping[str, Callable[..., Any]]
"""For further kinds of value. Each gets the function that reads its parts, and then those parts."""


class Encoder:
    """Turns values into JSON, and gathers the arrays among them."""

    def __init__(self, store: Callable[[Any], StoredArray]) -> None:
        self._store, self._places = store, dict[object, int]()
        self.arrays: list[StoredArray] = []

    def encode(self, node: Any, above: tuple[int, ...] = ()) -> Encoded:
        """Turn a value into JSON. What cannot be stored, such as a function, is read as `...`."""
        if (found := _encoded_scalar(node)) is not ...:
            return found
        if tree.children(node) is None or id(node) in above:
            is_array = frameworks.of(node) and isinstance(frameworks.dtype_of(node), np.dtype)
            return {"array": self._place(node)} if is_array else {"missing": type(node).__name__}
        if packed.is_packed(node):
            return {"packed": self._place(packed.as_bytes(node))}
        parts = (tree.children(node) or {}).items()
        inner = [[self.encode(key), self.encode(part, (*above, id(node)))] for key, part in parts]
        if isinstance(node, dict):
            return {"dict": inner}
        if hasattr(node, "_fields"):
            return {"namedtuple": dict(zip(node._fields, (v for _, v in inner), strict=True))}
        if all(isinstance(key, int) for key, _ in inner):
            return {"list" if isinstance(node, list) else "tuple": [value for _, value in inner]}
        return {"object": dict(inner)}

    def _place(self, array: Any) -> int:
        if (key := frameworks.identity(array)) not in self._places:
            self._places[key] = len(self.arrays)
            self.arrays.append(self._store(array))
        return self._places[key]


def comes_back(node: Any, above: tuple[int, ...] = ()) -> bool:
    """Whether the value that is read again can stand in for this one."""
    if (parts := tree.children(node)) is None or id(node) in above or packed.is_packed(node):
        return _encoded_scalar(node) is not ... or frameworks.of(node) is not None
    is_known = isinstance(node, dict | list | tuple) or dataclasses.is_dataclass(node)
    return is_known and all(comes_back(part, (*above, id(node))) for part in parts.values())


def write(
    folder: Path, calls: list[dict[str, Encoded]], arrays: list[StoredArray], run: Any = None
) -> None:
    """Write calls and their arrays. The index comes last, so a folder that has one is whole."""
    entries, count = [], 0
    for array in arrays:
        count += len(array.draws)
        names = {"dtype": array.dtype.name, "role": array.role.name.lower()}
        entries.append(vars(array) | names | {"draws": [*range(count - len(array.draws), count)]})
    index = {"format": FORMAT, "run": run, "calls": calls, "arrays": entries}
    content = json.dumps(index, allow_nan=False).encode()
    _LARGEST_INDEX.require(len(content), f"the file of calls {folder / INDEX}")
    for number, values in enumerate(values for array in arrays for values in array.draws):
        words = dtypes.word(values.dtype) if dtypes.is_extension(values.dtype) else values.dtype
        np.save(folder / f"{number}.npy", values.view(words), allow_pickle=False)
    files.write_whole(folder / INDEX, content)


def read(
    folder: Path, place: Callable[[StoredArray], Any], further: Readers
) -> tuple[list[dict[str, Any]], Any]:
    """The fields of each call, with the arrays that `place` makes, and what is said of the run."""
    path = _inside(folder, INDEX)
    text = files.read_text(path, "file of calls", _LARGEST_INDEX)
    try:
        index = json.loads(text)
        if index["format"] != FORMAT:
            raise UsageError(
                f"{path} has format {index['format']!r}, but this kernbench reads {FORMAT}; "
                "upgrade kernbench"
            )
        arrays = [place(_stored(folder, **entry)) for entry in index["arrays"]]
        decode = partial(_decoded, arrays, further)
        return [{k: decode(v) for k, v in call.items()} for call in index["calls"]], index.get(
            "run"
        )
    except UsageError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RuntimeError,
        OSError,
        EOFError,
    ) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise UsageError(f"the calls in {folder} are damaged ({cause}); save them again") from None


def files_in(folder: Path) -> list[Path]:
    """The files of the calls there, index first. A folder with anything else is refused."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; give the name of a folder")
    found = sorted(folder.glob("*"), key=lambda path: path.name != INDEX)
    is_ours = all(re.fullmatch(r"[0-9]+\.npy", path.name) for path in found[1:])
    if found and not (is_ours and found[0].name == INDEX):
        raise UsageError(f"{folder} holds other files than saved calls; choose a new folder")
    return found


def _stored(folder: Path, draws: list[int], **entry: Any) -> StoredArray:
    dtype, shape = dtypes.resolve(entry["dtype"]), tuple(map(int, entry["shape"]))
    values: list[Host] = []
    for number in draws:
        # Mapped, so that a header which claims more than the file holds allocates nothing.
        found = np.load(_inside(folder, f"{int(number)}.npy"), "r", allow_pickle=False)
        words = dtypes.word(dtype) if dtypes.is_extension(dtype) else dtype
        if (found.shape, found.dtype) != (shape, words):
            raise ValueError(f"{number}.npy holds {found.dtype} {found.shape}, not {dtype} {shape}")
        values.append(np.asarray(found).view(dtype))
    strides = entry["strides"] and tuple(map(int, entry["strides"]))
    role = Role[entry["role"].upper()]
    if strides and len(strides) != len(shape):
        raise ValueError(f"an array of shape {shape} has the strides {strides}")
    if not 0 <= entry["misalignment"] < ALIGNMENT:
        raise ValueError(f"an array is misaligned by {entry['misalignment']}")
    if bool(values) != (role in (Role.INPUT, Role.CONSTANT)):
        raise ValueError(f"an array that is {entry['role']} has {len(values)} files")
    converted: dict[str, Any] = {"dtype": dtype, "shape": shape, "strides": strides, "role": role}
    return StoredArray(**entry | converted, draws=values)


def _inside(folder: Path, name: str) -> Path:
    if (path := folder / name).resolve().parent != folder.resolve():
        raise UsageError(f"{path} is a link out of its folder; put the file itself there")
    return path


def _encoded_scalar(value: Any) -> Encoded:
    """A scalar as JSON, or `...` if the value is no scalar."""
    torch = sys.modules.get("torch")
    if isinstance(value, np.generic) and dtypes.is_numeric(value.dtype):
        return {"numpy": [value.dtype.name, _encoded_scalar(value.item())]}
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, complex):
        return {"complex": str(value)}
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.number)):
        return {"dtype": np.dtype(value).name}
    if torch and isinstance(value, torch.dtype | torch.device):
        return {f"torch.{type(value).__name__}": str(value)}
    return ...


def _decoded(arrays: list[Any], further: Readers, node: Encoded) -> Any:
    if not isinstance(node, dict):
        return node
    [(kind, content)], decode = node.items(), partial(_decoded, arrays, further)
    if kind in further:
        return further[kind](decode, *content)
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(map(decode, content))
    if kind in ("object", "namedtuple"):
        fields = {name: decode(part) for name, part in content.items()}
        make = SimpleNamespace if kind == "object" else namedtuple("Fields", fields)
        return make(**fields)
    readers: dict[str, Callable[[], Any]] = {
        "array": lambda: arrays[content],
        "packed": lambda: packed.of_bytes(arrays[content]),
        "dict": lambda: {decode(key): decode(value) for key, value in content},
        "float": lambda: float(content),
        "complex": lambda: complex(content),
        "numpy": lambda: dtypes.resolve(content[0]).type(decode(content[1])),
        "dtype": lambda: dtypes.resolve(content),
        "torch.dtype": lambda: getattr(import_module("torch"), dtypes.canonical_name(content)),
        "torch.device": lambda: import_module("torch").device(content),
        "missing": lambda: ...,
    }
    return readers[kind]()
