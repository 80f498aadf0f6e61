"""usage: jobs.py JOB   Programs for the CPU build of PyTorch. They print JSON."""

import json
import select
import sys
import threading
import time
import warnings

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

warnings.simplefilter("ignore")
torch.set_num_threads(1)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(16)
        self.mlp = nn.ModuleDict({"up": nn.Linear(16, 48), "down": nn.Linear(48, 16)})

    def forward(self, x):
        q = self.norm(x).unflatten(-1, (2, 8)).transpose(1, 2)
        x = x + (q @ q.transpose(-1, -2) @ q).transpose(1, 2).flatten(2)
        return x + self.mlp.down(nn.GELU()(self.mlp.up(x)))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv1d(3, 16, 3, stride=2, padding=1)
        self.layers = nn.ModuleList(Block() for _ in range(3))
        self.head = nn.Linear(16, 11)
        self.recomputes = False

    def forward(self, x):
        x = self.stem(x).transpose(1, 2).contiguous()
        for layer in self.layers:
            x = checkpoint(layer, x, use_reentrant=False) if self.recomputes else layer(x)
        return self.head(x)  # head


def trainer(seed=0):
    generator = torch.Generator().manual_seed(seed)
    model = Model()
    for parameter in model.parameters():
        parameter.data = torch.randn(parameter.shape, generator=generator) / 10
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, foreach=True)

    def step(batch):
        with torch.profiler.record_function("my forward"):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return model, step


def train():
    model, step = trainer()
    for number, batch in enumerate(torch.utils.data.DataLoader(torch.ones(20, 3, 14), 5)):
        model.recomputes = number == 3
        step(batch)


def slowly():
    """Steps that pause in the middle of their forward and backward passes."""

    class Pause(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: time.sleep(0.15) or x.clone())

    model, step = trainer()
    model.layers[1].register_forward_hook(lambda _, inputs, output: Pause.apply(output))
    for _ in range(8):
        step(torch.ones(5, 3, 14))


def compare():
    """One step in a range, and what PyTorch's own tools say of the same step."""
    from torch.utils.flop_counter import FlopCounterMode

    (_, step), batch = trainer(), torch.ones(5, 3, 14)
    with torch.profiler.profile(record_shapes=True) as profiler:  # noqa: SIM117
        with torch.profiler.record_function("compared"):
            step(batch)
    with FlopCounterMode(display=False) as counter:
        step(batch)
    events = profiler.profiler.kineto_results.events()
    ranges = ("compared", "my forward", "Optimizer.")
    operators = [[e.name(), e.shapes()] for e in events if not e.name().startswith(ranges)]
    print(json.dumps({"operators": operators, "flops": counter.get_total_flops()}))


def odd_tensors():
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.proxy_tensor import make_fx

    asked = []

    class Nosy(torch.Tensor):
        @staticmethod
        def __new__(cls):
            return cls._make_wrapper_subclass(cls, (4,), dispatch_sizes_strides_policy="sizes")

        @classmethod
        def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
            asked.append(str(function))
            return torch.ones(4)

    dense = torch.arange(6.0).reshape(2, 3)
    results = [
        torch.ops.aten.cos(Nosy()),
        torch.sparse.mm(dense.to_sparse(), dense.T),
        dense.to_sparse_csr().sin().to_dense(),
        torch.nested.nested_tensor([dense, dense[:1]]).relu().to_padded_tensor(0),
        torch.nested.nested_tensor([dense, dense[:1]], layout=torch.jagged).relu().values(),
        nn.functional.batch_norm(dense, None, None, training=True),
        dense[None, :, [0, 2]],
        dense.reshape(1, 1, 1, 1, 1, 2, 3).tanh(),
        torch.cat([dense] * 3),
        torch.stack([dense] * 5000).sum(),
        make_fx(lambda x: x.exp().view(-1), tracing_mode="symbolic")(dense)(dense),
        torch.vmap(torch.neg)(dense),
        torch.jit.script(nn.Softsign())(dense),
    ]
    with FakeTensorMode():
        torch.empty(7, 9).erf()
    print(json.dumps({"sums": [float(result.sum()) for result in results], "asked": asked}))


def threads():
    """Three threads repeat one training, until input ends. Each repeat must give one result."""
    results, is_over = set(), threading.Event()

    def repeat():
        while not is_over.is_set():
            _, step = trainer()
            results.add(tuple(step(torch.ones(5, 3, 14)) for _ in range(3)))

    workers = [threading.Thread(target=repeat) for _ in range(3)]
    for worker in workers:
        worker.start()
    while not results:
        select.select([], [], [], 0.01)
    print("ready", flush=True)
    sys.stdin.read()
    is_over.set()
    for worker in workers:
        worker.join()
    print(json.dumps(list(results)))


def evaluate():
    """Evaluates lines of input."""
    import ctypes
    import os

    library = ctypes.CDLL("libtorch_cpu.so")
    has_callbacks = library._ZN2at18hasGlobalCallbacksEv
    has_callbacks.restype = ctypes.c_bool

    def in_child():
        if not (pid := os.fork()):
            torch.ones(2).sum()
            os._exit(has_callbacks())
        return bool(os.waitpid(pid, 0)[1])

    names = {"has_callbacks": has_callbacks, "in_child": in_child, "step": trainer()[1]}
    for line in sys.stdin:
        print(eval(line, globals(), names), flush=True)


globals()[sys.argv[1]]()
