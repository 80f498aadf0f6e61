"""A PyTorch training loop with three faults, for docs/tutorial.md. It runs until Ctrl-C or SIGTERM.

usage: train.py [loader] [item] [kernel]   Each word fixes that fault.
"""

import os
import signal
import sys
import time

import torch
import triton
import triton.language as tl

FIXED = sys.argv[1:]
BATCH, FEATURES, WIDTH, SIDE = 2048, 16, 1024, 8192


class Samples(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            if "loader" not in FIXED:
                time.sleep(0.06)  # A slow file system.
            yield torch.rand(BATCH, FEATURES)


@triton.jit
def decay(table, SIDE: tl.constexpr, BY_ROWS: tl.constexpr):
    line, along = tl.program_id(0), tl.arange(0, SIDE)
    places = line * SIDE + along if BY_ROWS else along * SIDE + line
    values = tl.load(table + places)
    tl.store(table + places, values * 0.999)


def largest_gradient(model):
    if "item" in FIXED:
        return torch.nn.utils.get_total_norm([p.grad for p in model.parameters()], torch.inf)
    return max(p.grad.abs().max().item() for p in model.parameters())


def main():
    layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(24)]
    model = torch.nn.Sequential(torch.nn.Linear(FEATURES, WIDTH), *layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    tables = torch.ones(4, SIDE, SIDE, device="cuda")
    batches = torch.utils.data.DataLoader(Samples(), None, num_workers=2, pin_memory=True)
    for step, batch in enumerate(batches):
        batch = batch.cuda(non_blocking=True)
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        gradient = largest_gradient(model)
        optimizer.step()
        for table in tables:
            decay[(SIDE,)](table, SIDE, "kernel" in FIXED)
        if step % 1000 == 0:
            print(f"process {os.getpid()}, step {step}, gradient {gradient:.3g}", flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    main()
