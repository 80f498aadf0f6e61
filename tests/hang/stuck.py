"""usage: stuck.py CASE...   As stuck.c, in Python."""

import ctypes
import os
import queue
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor


class Account:
    def __init__(self, kind=threading.Lock):
        self.lock = kind()


left, right = threading.Lock(), threading.Lock()
accounts = [Account(threading.RLock), Account(threading.RLock)]
mutex = ctypes.create_string_buffer(64)
all_begun = threading.Barrier(len(sys.argv) - 1)
passed = []


def begin():
    all_begun.wait()
    passed.append(None)
    if len(passed) == all_begun.parties:
        os.write(1, b"ready\n")  # In one piece, since two threads may get here.


def left_first():
    with right:  # It leaves a trace on the value stack, and is not held.
        pass
    with left:
        begin()
        with right:  # wants right
            pass


def right_first():
    def inner(lock):
        with lock:  # wants left
            pass

    while not left.locked():
        time.sleep(0.001)
    for _ in range(1):
        with right:
            begin()
            inner(left)


def transfer(source, target):
    source.lock.acquire()
    begin()
    target.lock.acquire()


def pays():
    transfer(*accounts)


def refunds():
    transfer(*accounts[::-1])


def takes_left():
    left.acquire()
    begin()
    right.acquire()


def takes_right():
    right.acquire()
    begin()
    left.acquire()


def mutex_then_gil():
    ctypes.CDLL(None).pthread_mutex_lock(mutex)
    begin()
    while True:
        pass


def gil_then_mutex():
    begin()
    while len(passed) < all_begun.parties:
        pass
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)


def joiner():
    begin()
    threads[-1].join()


def consumer():
    begin()
    queue.Queue().get()


def pipe_reader():
    begin()
    os.read(os.pipe()[0], 1)  # reads


def parent():
    child = subprocess.Popen(["cat", "/dev/zero"], stdout=subprocess.PIPE)
    begin()
    child.wait()


def listener():
    server = socket.socket(socket.AF_UNIX)
    server.bind(f"\0stuck-{os.getpid()}".ljust(108, "\0"))
    server.listen()
    begin()
    server.accept()


def pool_user():
    def task():
        begin()
        threading.Event().wait()

    pool, all_started = ThreadPoolExecutor(4), threading.Barrier(4)
    list(pool.map(lambda _: all_started.wait(), range(4)))
    pool.submit(task).result()  # wants the result


def worker():
    begin()
    while True:
        sum(range(100))


threads = [threading.Thread(target=globals()[name], name=name) for name in sys.argv[2:]]
for thread in threads:
    thread.start()
globals()[sys.argv[1]]()
