"""`help()` describes each public name, and names its parameters."""

import inspect

import pytest

import kernbench as kb


def public():
    """Each name, its object, and the function whose parameters it takes."""
    for name in kb.__all__:
        value = getattr(kb, name)
        if inspect.isfunction(value):
            yield name, value, value
        elif inspect.isclass(value):
            yield name, value, value if value in (kb.Kernel, kb.Implementation) else None
            for member in vars(value):
                found = getattr(value, member)
                is_public = member == "__call__" or not member.startswith("_")
                if is_public and (inspect.isroutine(found) or isinstance(found, property)):
                    yield f"{name}.{member}", found, found if callable(found) else None
    for name in kb.kernels.__all__:
        value = getattr(kb.kernels, name)
        yield f"kernels.{name}", value, getattr(value, "reference", value)


@pytest.mark.parametrize(("value", "function"), [pytest.param(v, f, id=n) for n, v, f in public()])
def test_a_docstring_names_each_parameter(value, function):
    parameters = set(inspect.signature(function).parameters) - {"self"} if function else ()
    assert value.__doc__
    assert [name for name in parameters if f"`{name}`" not in value.__doc__] == []
