"""usage: train.py MODE STEPS   Trains a small model. With 0 steps, until SIGTERM.

It prints its last loss and, in mode `count`, the kernels that torch.profiler saw.
"""

import itertools
import signal
import sys
import threading

import torch
import triton
import triton.language as tl


@triton.jit
def smooth(source, target, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + places, tl.sin(tl.load(source + places * 33 % (1 << 24))))


def kernels_seen(action):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        action()
        torch.cuda.synchronize()
    on_gpu = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    return sum(not name.startswith(("Memcpy", "Memset")) for name in on_gpu)


def train(mode, steps):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(512, 2048), torch.nn.GELU(), torch.nn.Linear(2048, 512)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    batch, big = torch.randn(1024, 512).cuda(), torch.zeros(2, 1 << 24).cuda()

    def step():
        optimizer.zero_grad()
        loss = (model(batch) - batch).square().mean()
        loss.backward()
        optimizer.step()
        smooth[(1 << 14,)](big[0], big[1], 1024)
        return loss

    if mode.endswith("graph"):
        with torch.cuda.stream(side := torch.cuda.Stream()):
            torch.cuda.synchronize()
            step()
        side.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            captured = step()

        def step():
            graph.replay()
            return captured

    asked, stopping = threading.Event(), threading.Event()
    signal.signal(signal.SIGWINCH, lambda *_: asked.set())
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    for number in range(steps) if steps else itertools.count():
        with torch.cuda.nvtx.range("step"):
            loss = step().item()
        if number == 0:
            print("running", flush=True)
        if asked.is_set():
            asked.clear()
            print(kernels_seen(step), flush=True)
        if stopping.is_set():
            break
    print(f"loss {loss!r}")


mode, steps = sys.argv[1], int(sys.argv[2])
if mode.startswith("count"):
    print(kernels_seen(lambda: train(mode, steps)))
else:
    train(mode, steps)
