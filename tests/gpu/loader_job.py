"""A training loop with a pinning loader, which evaluates each line of input between steps."""

import select
import statistics
import sys
import time

import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, dropout=0.0, batch_first=True)
model = torch.nn.Sequential(torch.nn.Embedding(8192, 512), torch.nn.TransformerEncoder(layer, 4))
model.cuda()
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.randint(0, 8192, (4096, 256))
sampler = torch.utils.data.RandomSampler(tokens, replacement=True, num_samples=10**7)
batches = iter(
    torch.utils.data.DataLoader(tokens, 64, sampler=sampler, num_workers=2, pin_memory=True)
)
extra = {"host": 0.0, "gpu": 0.0}
passes = 1
CYCLES_PER_SECOND = torch.cuda.get_device_properties(0).clock_rate * 1000


def step():
    began = time.perf_counter()
    batch = next(batches).cuda(non_blocking=True)
    for _ in range(passes):
        model(batch).square().mean().backward()
    optimizer.step()
    if extra["gpu"]:
        torch.cuda._sleep(int(extra["gpu"] * CYCLES_PER_SECOND))
    optimizer.zero_grad()
    batch[0, 0].item()
    if extra["host"]:
        time.sleep(extra["host"])
    return time.perf_counter() - began


def step_seconds():
    return statistics.median(step() for _ in range(20))


def add_seconds(host=0.0, gpu=0.0):
    extra.update(host=host, gpu=gpu)


def accumulate(count):
    global passes
    passes = count


def use_tf32(is_allowed):
    torch.backends.cuda.matmul.allow_tf32 = is_allowed


while True:
    step()
    if select.select([sys.stdin], [], [], 0)[0]:
        if not (line := sys.stdin.readline()):
            break
        print(eval(line), flush=True)
