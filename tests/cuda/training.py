"""For program.py: real PyTorch trains a transformer on the CPU, and launches stand-in kernels."""

import time

import torch
from torch import nn

torch.library.define("stand_in::launch", "(int count) -> ()")


class Launch(torch.autograd.Function):
    @staticmethod
    def forward(_, tensor):
        torch.ops.stand_in.launch(8)
        return tensor.clone()

    @staticmethod
    def backward(_, gradient):
        torch.ops.stand_in.launch(16)
        return gradient


def trainer(launch_often):
    """Gives a function that runs one step, and waits until `seconds` have passed."""
    torch.set_num_threads(1)

    @torch.library.impl("stand_in::launch", "default")
    def launch(count):
        launch_often(b"kernel", count)

    model = nn.Sequential(*(nn.TransformerEncoderLayer(16, 4, 32) for _ in range(8)))
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.LayerNorm | nn.Dropout):
            module.register_forward_hook(lambda _, inputs, output: Launch.apply(output))
    optimizer = torch.optim.AdamW(model.parameters(), foreach=False)

    def step(seconds):
        end = time.monotonic() + seconds
        model(torch.ones(4, 1, 16)).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        time.sleep(max(end - time.monotonic(), 0))

    return step
