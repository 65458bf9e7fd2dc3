"""A PyTorch module as the reference, raced against a fused form of itself, forward and backward."""

import pytest

torch = pytest.importorskip("torch")


class GatedLayer(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gate, self.value = torch.nn.Linear(width, width), torch.nn.Linear(width, width)

    def forward(self, x):
        return torch.nn.functional.silu(self.gate(x)) * self.value(x)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_gated_layer(kernbench, tensors, device, dtype):
    layer = GatedLayer(128).to(device.location, getattr(torch, dtype))

    def one_product(x):
        weight = torch.cat([layer.gate.weight, layer.value.weight])
        bias = torch.cat([layer.gate.bias, layer.value.bias])
        gate, value = torch.nn.functional.linear(x, weight, bias).chunk(2, -1)
        return torch.nn.functional.silu(gate) * value

    x = tensors.using("torch").normal((64, 128), dtype=dtype)
    race = {"eager": layer, "one product": one_product}
    kernbench(race, x, reference=layer, passes=("forward", "backward"))
