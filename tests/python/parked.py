"""Parks threads in awkward places, then prints what Python itself says of each, as JSON.

After that, each line of input is run, and answered with an empty one.
"""

import asyncio
import json
import os
import sys
import threading
import time

gate = threading.Lock()
gate.acquire()
arrived = []


def park():
    arrived.append(threading.get_ident()), gate.acquire()


def generated():
    yield from (park() for _ in [0])


async def awaited():
    await asyncio.sleep(0)
    park()


class Built:
    def __init__(self, is_last):
        if is_last:
            park()


def build():
    # Often enough for the interpreter to specialise the call.
    for number in range(200):
        Built(number == 199)


def deep(left):
    return deep(left - 1) if left else park()


def through_c():
    sorted([0], key=lambda _: park())


def odd_names():
    source = "def größe_名():\n" + "    x = 1\n\n\n" * 300 + "\n" * 400 + "    park()\ngröße_名()"
    exec(compile(source, "/tmp/ü 名 🙂.py", "exec"), {"park": park})


class Worker(threading.Thread):
    def run(self):
        vars(self).update({f"extra{number}": number for number in range(40)})
        self.name = "renamed ✓"
        park()


def described(thread):
    frame, stack = sys._current_frames()[thread.ident], []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return {"tid": thread.native_id, "pthread": thread.ident, "name": thread.name, "stack": stack}


def fork():
    if child := os.fork():
        os.waitpid(child, 0)
    print(os.getpid(), flush=True)
    time.sleep(600)


def spin():
    while True:
        sum(map(lambda number: deep_and_back(number % 30), range(100)))  # noqa: C417


def deep_and_back(left):
    return deep_and_back(left - 1) if left else next(number for number in [1])


places = {
    "generator": lambda: list(generated()),
    "coroutine": lambda: asyncio.run(awaited()),
    "constructor": build,
    "deep": lambda: deep(700),
    "through C": through_c,
    "naïve 名 🙂": odd_names,
}
threads = [threading.Thread(target=run, name=name, daemon=True) for name, run in places.items()]
threads.append(Worker(daemon=True))
for thread in threads:
    thread.start()
while len(arrived) < len(threads):
    time.sleep(0.001)
print(json.dumps([described(thread) for thread in threads]), flush=True)
for line in sys.stdin:
    exec(line)
    print(flush=True)
