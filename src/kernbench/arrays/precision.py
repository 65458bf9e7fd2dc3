"""The arithmetic that a kernel is held to."""

from __future__ import annotations

from dataclasses import dataclass, replace

from kernbench.arrays import dtypes
from kernbench.errors import UsageError, unknown


@dataclass(frozen=True)
class Precision:
    name: str
    mantissa_bits: int
    roundings: int
    """How many units of `eps` an honest kernel may lose on a well-conditioned result."""

    @property
    def eps(self) -> float:
        return 2.0**-self.mantissa_bits

    @property
    def is_storage(self) -> bool:
        """Whether it is the output's own, rather than one that the test has declared."""
        return self == _STORAGE.get(self.name)

    @property
    def accumulator_eps(self) -> float:
        """Half-precision kernels are expected to add up in float32."""
        return min(self.eps, _STORAGE["float32"].eps)


# Half types get few roundings: eight of bfloat16's would be 6%.
_STORAGE = {
    "float64": Precision("float64", 52, 8),
    "float32": Precision("float32", 23, 8),
    "float16": Precision("float16", 10, 2),
    "bfloat16": Precision("bfloat16", 7, 2),
}
_INTENDED = {
    **_STORAGE,
    "tf32": Precision("tf32", 10, 4),
    "float16": replace(_STORAGE["float16"], roundings=4),
    "bfloat16": replace(_STORAGE["bfloat16"], roundings=4),
}


def intended(name: object) -> Precision:
    """What `precision=` asks for."""
    if str(name).strip().lower() == "tf32":
        return _INTENDED["tf32"]
    try:
        return _INTENDED[dtypes.canonical_name(name)]
    except (UsageError, KeyError):
        raise UsageError(unknown("precision", name, _INTENDED)) from None


def of(dtype: dtypes.DType, declared: Precision | None) -> Precision:
    """The coarser of the output's own precision and the declared one."""
    stored = _STORAGE.get(dtypes.real_part(dtype).name, _STORAGE["float64"])
    return declared if declared and declared.eps >= stored.eps else stored


def underflow_floor(dtype: dtypes.DType, peak: float) -> float:
    """The error that underflow alone may cause: GPUs and fast-math builds flush subnormals."""
    name = dtypes.real_part(dtype).name
    if name == "float16":
        # Its subnormals are ordinary results, such as a wide softmax's, unless they are dwarfed.
        return 2.0**-14 if peak >= 2.0**-6 else 2.0**-24
    return 2.0**-126 if name in ("float32", "bfloat16") else 2.0**-1022
