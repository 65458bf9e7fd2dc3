"""The public names and their parameters. Run as a script, it prints those of a release."""

import inspect
import json

import kernbench as kb


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [
        f"{p.name} {p.kind.name}" + ("" if p.default is p.empty else f" {p.default!r}")
        for p in found
    ]


def members(name, value):
    yield name, parameters(value) if inspect.isfunction(value) else None
    if inspect.isclass(value):
        own = [vars(base) for base in value.__mro__ if base.__module__.startswith("kernbench")]
        for member in {key for each in own for key in (*each, *each.get("__annotations__", ()))}:
            if member[0] != "_" or member in ("__init__", "__call__", "__getitem__", "__iter__"):
                yield from members(f"{name}.{member}", getattr(value, member, None))


def describe(fixtures):
    named = {name: getattr(kb, name) for name in kb.__all__} | fixtures
    named |= {f"kernels.{name}": getattr(kb.kernels, name) for name in kb.kernels.__all__}
    return dict(sorted(pair for name, value in named.items() for pair in members(name, value)))


if __name__ == "__main__":
    from kernbench.plugin import device_contract

    fixtures = {"kernbench": device_contract.KernBench, "kerncheck": device_contract.KernCheck}
    lines = (
        f"{json.dumps(name)}: {json.dumps(found)}"
        for name, found in describe(fixtures).items()
        if not name.endswith(("kernbench.__init__", "kerncheck.__init__"))
    )
    print("{\n" + ",\n".join(lines) + "\n}")
