"""Trains for 20 steps, and 20 more for each line of input. Comments name the lines that launch."""

import sys

import torch

layers = [torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 256)]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
batch, counter = torch.randn(64, 256).cuda(), torch.zeros(8).cuda()


def step():
    optimizer.zero_grad()
    output = model(batch)  # forward
    loss = (output - batch).square().mean()  # loss
    loss.backward()  # backward
    optimizer.step()  # update
    graph.replay()  # replay
    torch.cuda.synchronize()


counter.sin_()  # warm
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # warm
    counter.sin_()  # captured
while True:
    for _ in range(20):
        step()
    print("stepped", flush=True)
    if not sys.stdin.readline():
        break
