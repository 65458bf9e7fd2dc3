"""A problem in KernelBench's form: a module, and functions that make its arguments."""

import torch


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        y = self.linear(x)
        return (y * torch.sigmoid(y)).sum(-1)


def get_inputs():
    return [torch.randn(256, 64)]


def get_init_inputs():
    return [64]
