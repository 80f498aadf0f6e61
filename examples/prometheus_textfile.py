"""Keeps a running job's GPU time by kernel in a file for node_exporter's textfile collector.

usage: prometheus_textfile.py PID FILE.prom   It needs the package prometheus-client.
"""

import sys

from prometheus_client import CollectorRegistry, Counter, write_to_textfile

import gputap


def export(pid: int, path: str) -> None:
    registry = CollectorRegistry()
    seconds = Counter("gputap_kernel_seconds", "GPU time", ["gpu", "kernel"], registry=registry)
    calls = Counter("gputap_kernel_calls", "Kernels that ran", ["gpu", "kernel"], registry=registry)
    lost = Counter("gputap_lost", "What the recording lacks", ["loss"], registry=registry)
    for batch in gputap.stream(pid, tables=["kernels"], framework=False):
        kernels = batch.table("kernels")
        for gpu, name, ns in zip(
            kernels["gpu"], kernels["name"], kernels["duration_ns"], strict=True
        ):
            seconds.labels(gpu, name).inc(ns / 1e9)
            calls.labels(gpu, name).inc()
        for name, count in batch.losses.items():
            lost.labels(name).inc(count)
        write_to_textfile(path, registry)


if __name__ == "__main__":
    export(int(sys.argv[1]), sys.argv[2])
