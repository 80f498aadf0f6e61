"""usage: training.py JOB   PyTorch training loops. A `place` comment marks the line of a fault.

The batches are large enough that a slow host keeps up, which would else be a second fault.
"""

import collections
import sys
import time

import torch
from control import Step, serve
from models import adamw, images, loss_of, resnet, tokens, train, transformer
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __len__(self) -> int:
        return 1 << 22

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        time.sleep(0.0001)  # The storage's latency.
        return torch.full((128, 128, 3), index % 256, dtype=torch.uint8), index % 1000


def slow_loader() -> Step:
    def batches(workers: int):
        return iter(DataLoader(Photos(), 128, num_workers=workers, pin_memory=True))

    loaders = {False: batches(workers=1), True: batches(workers=8)}
    model = resnet()
    optimizer = adamw(model)

    def step(fixed: bool) -> None:
        pixels, labels = next(loaders[fixed])  # place: slow_loader
        pixels = pixels.cuda(non_blocking=True).permute(0, 3, 1, 2).bfloat16()
        train(model, optimizer, pixels, labels.cuda(non_blocking=True))

    return step


def needless_sync() -> Step:
    """It logs the norm of each gradient."""
    model, batch = transformer(layers=4), tokens(64, 512)
    optimizer, log = adamw(model), collections.deque(maxlen=1000)

    def step(fixed: bool) -> None:
        loss_of(model, batch, batch).backward()
        for parameter in model.parameters():
            norm = parameter.grad.norm()
            log.append(norm if fixed else norm.item())  # place: needless_sync
        optimizer.step()
        optimizer.zero_grad()

    return step


def unaligned_gemm() -> Step:
    """GPT-2's vocabulary."""
    models = {False: transformer(vocabulary=50257), True: transformer(vocabulary=50304)}
    optimizers, batch = {fixed: adamw(model) for fixed, model in models.items()}, tokens(16, 512)
    return lambda fixed: train(models[fixed], optimizers[fixed], batch, batch)


def fp32_gemm() -> Step:
    model, batch = transformer(torch.float32), tokens(64, 256)
    optimizer = adamw(model)

    def step(fixed: bool) -> None:
        torch.set_float32_matmul_precision("high" if fixed else "highest")
        train(model, optimizer, batch, batch)

    return step


def unfused_optimizer() -> Step:
    """Fine-tuning with a small batch."""
    model, batch = transformer(width=4096), tokens(8, 512)
    unfused = torch.optim.AdamW(model.parameters(), lr=1e-5, foreach=False)
    optimizers = {False: unfused, True: adamw(model)}
    return lambda fixed: train(model, optimizers[fixed], batch, batch)


def slow_attention() -> Step:
    model, batch = transformer(), tokens(32, 1024)
    optimizer = adamw(model)

    def step(fixed: bool) -> None:
        for block in model.blocks:
            block.attention.is_fused = fixed
        train(model, optimizer, batch, batch)

    return step


class WrittenOutGelu(torch.nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = x.float()
        y = 0.5 * y * (1 + torch.tanh(0.7978845608 * (y + 0.044715 * y**3)))
        return y.to(x.dtype)


def elementwise() -> Step:
    """GPT-2's activation, as its reference code has it."""
    model, batch = transformer(), tokens(80, 512)
    for block in model.blocks:
        block.mlp[1] = WrittenOutGelu()
    models, optimizer = {False: model, True: torch.compile(model)}, adamw(model)
    return lambda fixed: train(models[fixed], optimizer, batch, batch)


def layout_transposes() -> Step:
    layouts = {False: torch.contiguous_format, True: torch.channels_last}
    models = {fixed: resnet(layout) for fixed, layout in layouts.items()}
    batches = {fixed: images(512, layout) for fixed, layout in layouts.items()}
    optimizers = {fixed: adamw(model) for fixed, model in models.items()}
    labels = torch.randint(1000, (512,), device="cuda")
    return lambda fixed: train(models[fixed], optimizers[fixed], batches[fixed], labels)


def allocator_churn() -> Step:
    model, batch = transformer(), tokens(96, 512)
    optimizer = adamw(model)

    def step(fixed: bool) -> None:
        train(model, optimizer, batch, batch)
        if not fixed:
            torch.cuda.empty_cache()  # place: allocator_churn

    return step


def leak() -> Step:
    """It keeps predictions for a metric, and leaves them on the GPU."""
    model, batch = transformer(), tokens(96, 512)
    optimizer, predictions = adamw(model), collections.deque(maxlen=4000)

    def step(fixed: bool) -> None:
        logits = model(batch)
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()
        if fixed:
            predictions.clear()
        predictions.append(logits.detach()[:, -8:].clone())  # place: leak

    return step


def eager_training() -> Step:
    model, batch = transformer(width=2048), tokens(32, 512)
    optimizer = adamw(model)
    return lambda _: train(model, optimizer, batch, batch)


def compiled_training() -> Step:
    model, batch = transformer(), tokens(96, 512)
    compiled, optimizer = torch.compile(model), adamw(model)
    return lambda _: train(compiled, optimizer, batch, batch)


def convolutional_training() -> Step:
    model, batch = resnet(channels=512), images(192)
    optimizer, labels = adamw(model), torch.randint(1000, (192,), device="cuda")
    return lambda _: train(model, optimizer, batch, labels)


if __name__ == "__main__":
    serve(globals()[sys.argv[1]](), torch.cuda.synchronize, torch.cuda.empty_cache)
