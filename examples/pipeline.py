"""A small input pipeline with no GPU: a loader thread feeds a training loop, and is too slow."""

import json
import queue
import threading

import gputap

STEPS = 40


def parse(text):
    return [json.loads(line) for line in text.splitlines()]


def normalize(rows):
    return [[value / (1 + max(row)) for value in row] for row in rows]


def load(batches):
    text = "\n".join(json.dumps(list(range(row, row + 64))) for row in range(300))
    for number in range(STEPS):
        with gputap.range("load", batch=number):
            batch = normalize(parse(text))
        batches.put(batch)


@gputap.range("train")
def train(batch):
    return sum(value * value for row in batch for value in row)


def main():
    batches = queue.Queue(maxsize=2)
    loader = threading.Thread(target=load, args=(batches,), name="loader")
    loader.start()
    for step in range(STEPS):
        with gputap.range("step", step=step):
            with gputap.range("wait for data"):
                batch = batches.get()
            loss = train(batch)
        if step % 10 == 9:
            gputap.mark("checkpoint", loss=loss)
    loader.join()
    print(f"loss {loss:.3f}")


if __name__ == "__main__":
    main()
