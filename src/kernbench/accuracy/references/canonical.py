"""`canonical=`: comparing answers that are unique only up to sign or order."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from kernbench.accuracy.structure import matched
from kernbench.accuracy.verdict import CheckVerdict, Oracle, Shape, Wrong
from kernbench.arrays import compute, dtypes, frameworks, outputs, signatures
from kernbench.arrays.compute import Array
from kernbench.errors import first_line, is_out_of_memory


@dataclass
class Canonical:
    """The user's function. On both sides it gets float64 arrays of the reference's framework."""

    fn: Callable[..., Any]
    framework: str
    location: str
    outline: outputs.Outline = None
    """That of the reference's outputs, once it has run. It gives the order of the arguments."""

    def of(self, arrays: Iterable[Array]) -> Any:
        # JAX would narrow them, and its functions mostly take NumPy's arrays.
        target = frameworks.named("numpy" if self.framework == "jax" else self.framework)
        given = [a if a is None else frameworks.convert(a, target, self.location) for a in arrays]
        required = [p for p in signatures.parameters(self.fn) or () if p.default is p.empty]
        if len(given) in (1, len(required)):
            return self.fn(*given)
        return self.fn(tuple(given))


@dataclass(frozen=True)
class CanonicalOracle:
    """Hands `inner` the standard form of what a kernel gives, in that kernel's dtypes."""

    inner: Oracle
    canonical: Canonical

    def shapes(self) -> list[Shape | None]:
        return self.inner.shapes()

    def judge(self, returned: Any) -> CheckVerdict:
        own_outputs = matched(returned, self.canonical.outline)
        given = [o if o is None else compute.computable(o) for o in own_outputs]
        try:
            standard = self.canonical.of(o if o is None else compute.widened(o) for o in given)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            shapes = [getattr(each, "shape", None) for each in given]
            raise Wrong(
                f"canonical= raised on its outputs, of shapes {shapes}: {first_line(error)}"
            ) from None
        found = outputs.split(standard)
        kinds = [frameworks.dtype_of(each) for each in given if each is not None]
        floats = [kind for kind in kinds if dtypes.is_inexact(kind)]
        own = kinds if len(kinds) == len(found) else floats[:1] * len(found)
        narrowed = tuple(map(_narrowed, found, own)) if own else tuple(found)
        return self.inner.judge(outputs.filled(outputs.outline(standard), narrowed))


def _narrowed(output: Any, dtype: dtypes.DType) -> Any:
    host = frameworks.to_host(output)
    if not (dtypes.is_inexact(host.dtype) and dtypes.is_inexact(dtype)):
        return output
    return host.astype(dtype if host.dtype.kind == "c" else dtypes.real_part(dtype))
