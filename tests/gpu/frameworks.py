"""usage: frameworks.py NAME   Repeats one computation until SIGTERM, and checks each result."""

import signal
import sys


def compiled():
    import torch

    layers = [torch.nn.Linear(512, 512), torch.nn.GELU(), torch.nn.LayerNorm(512)]
    model = torch.compile(torch.nn.Sequential(*layers).cuda(), mode="reduce-overhead")
    batch = torch.randn(4096, 512).cuda()
    return torch.no_grad()(lambda: model(batch).abs().sum().item())


def jax():
    import jax

    step = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum())
    matrix = jax.numpy.full((2048, 2048), 0.01)
    return lambda: float(step(matrix))


def cupy():
    import cupy

    matrix = cupy.full((2048, 2048), 0.01, cupy.float32)
    return lambda: float(cupy.tanh(matrix @ matrix).sum())


stopping = []
signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
step = globals()[sys.argv[1]]()
first = [step() for _ in range(5)][-1]
print("running", flush=True)
while not stopping:
    assert abs(step() - first) <= 1e-4 * abs(first)
