"""usage: inference.py JOB   PyTorch serving loops. A `place` comment marks the line of a fault."""

import collections
import gc
import itertools
import multiprocessing
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import torch
from control import Step, serve
from models import resnet, tokens, transformer


def captured(function: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        function()
        torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    replay.keeps_alive = function  # The graph uses the memory of its model and inputs.
    return replay


def pageable_copies() -> Step:
    model, frames = resnet().eval(), torch.rand(256, 128, 128, 3)
    batches = {False: frames, True: frames.pin_memory()}

    def step(fixed: bool) -> None:
        batch = batches[fixed].to("cuda", non_blocking=True)  # place: pageable_copies
        model(batch.permute(0, 3, 1, 2).bfloat16()).argmax(-1).tolist()

    return step


def launch_bound() -> Step:
    """A small model, one request at a time."""
    model, prompt = transformer(width=512, layers=8).eval(), tokens(1, 16)

    def next_token() -> torch.Tensor:
        return model(prompt)[0, -1].argmax()  # place: launch_bound

    variants = {False: next_token, True: captured(next_token)}
    return lambda fixed: variants[fixed]().item()


def recompilation() -> Step:
    """Requests have many lengths, and the scores are compiled for each."""
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 4096
    model, lengths = transformer().eval(), itertools.count(257)

    @torch.compile(dynamic=False)
    def scores(logits: torch.Tensor) -> torch.Tensor:
        return torch.tanh(logits / 30) * 30

    def step(fixed: bool) -> None:
        padded = 512
        batch = tokens(32, padded if fixed else next(lengths))
        scores(model(batch))[:, -1].argmax(-1).tolist()  # place: recompilation

    return step


def gc_pauses() -> Step:
    """It keeps the records of recent requests, which each full collection walks through."""
    model, batch = transformer().eval(), tokens(64, 512)

    def records() -> list[dict[str, list[int]]]:
        return [{"tokens": [n]} for n in range(5000)]  # place: gc_pauses

    recent = collections.deque((records() for _ in range(100)), maxlen=100)

    def step(fixed: bool) -> None:
        gc.disable() if fixed else gc.enable()
        best = model(batch)[:, -1].argmax(-1)
        recent.append(records())
        best.tolist()

    return step


def score_answers(answers: queue.Queue) -> None:
    while True:
        text = answers.get() * 2000
        collections.Counter(hash((a, b)) for a, b in itertools.pairwise(text))  # place: gil_thread


def gil_thread() -> Step:
    """A thread scores a sample of the answers in Python. The fix gives that to a process."""
    queues = {False: queue.Queue(maxsize=2), True: multiprocessing.Queue(maxsize=2)}
    multiprocessing.Process(target=score_answers, args=[queues[True]], daemon=True).start()
    threading.Thread(target=score_answers, args=[queues[False]], name="scorer", daemon=True).start()
    model, batch = transformer().eval(), tokens(64, 512)

    def step(fixed: bool) -> None:
        answers = model(batch)[:, -1].argmax(-1).tolist()
        with suppress(queue.Full):
            queues[fixed].put_nowait(answers)

    return step


def graph_inference() -> Step:
    model, batch = transformer(width=2048, layers=4).eval(), tokens(16, 256)
    next_tokens = captured(lambda: model(batch)[:, -1].argmax(-1))
    return lambda _: next_tokens().tolist()


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    serve(globals()[sys.argv[1]](), torch.cuda.synchronize, torch.cuda.empty_cache)
