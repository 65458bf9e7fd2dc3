import numpy as np
import pytest

from kernbench import Implementation, Kernel, UsageError


@pytest.fixture
def kernel():
    kernel = Kernel("which", reference=np.negative)
    kernel.implementation("plain")(lambda x: "plain")
    kernel.implementation("also plain")(lambda x: "also plain")
    kernel.implementation("big", device="cpu", when=lambda x: x.size > 4, priority=5)(
        lambda x: "big"
    )
    kernel.implementation("big", device="cuda", priority=9)(lambda x: "big on a GPU")
    return kernel


def test_dispatch_takes_the_highest_priority_that_accepts_then_the_first_added(kernel):
    assert (kernel(np.ones(4)), kernel(np.ones(5))) == ("plain", "big")
    assert kernel.target("cuda:1", np.ones(1))(None) == "big on a GPU"
    assert list(kernel.implementations("cpu", np.ones(5))) == ["big", "plain", "also plain"]
    assert kernel.reference is np.negative


def test_dispatch_follows_the_arrays(kernel, tensors, device):
    assert kernel(tensors.normal(9)) == {"cpu": "big", "cuda": "big on a GPU"}[device.kind]


def test_a_call_converts_there_and_back_over_the_same_memory(tensors, device):
    torch = pytest.importorskip("torch")
    kernel = Kernel(np.negative)
    kernel.implementation("own", framework=device.framework)(lambda x, into: np.negative(x, into))
    x, y = tensors.using("torch").full(3, 2), tensors.using("torch").empty(3)
    result = kernel(x, into=y)
    assert isinstance(result, torch.Tensor)
    assert result.tolist() == y.tolist() == [-2] * 3


def test_a_prepared_callable_may_take_the_arguments_or_none():
    assert Implementation(prepare=lambda x: lambda x: x + 1)(1) == 2
    assert Implementation(prepare=lambda x: lambda: x + 2)(1) == 3


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda k: k.implementation("plain", device="cpu")(abs), "already has an implementation"),
        (lambda k: k.implementation("target"), "cannot name an implementation"),
        (lambda k: k.implementation(abs), "write @kernel.implementation"),
        (lambda k: k.implementation("x", framework="tensorflow")(abs), "unknown framework"),
        (lambda k: Kernel("name"), "needs a NumPy reference"),
        (lambda k: Kernel(abs)(np.ones(1)), "no implementation of 'abs' accepts"),
        (lambda k: Implementation(prepare=lambda: None)(), "return the callable"),
    ],
)
def test_bad_input(kernel, misuse, message):
    with pytest.raises(UsageError, match=message):
        misuse(kernel)
