import pytest

from kernbench import AccuracyError


@pytest.fixture
def refused(kerncheck):
    def check(kernel, *args, saying="are wrong", **options):
        with pytest.raises(AccuracyError, match=saying) as failure:
            kerncheck(kernel, *args, **options)
        return failure.value

    return check


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


@pytest.fixture
def t(tensors, torch):
    """The factory for PyTorch's tensors."""
    return tensors.using("torch")
