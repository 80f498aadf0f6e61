"""Reads NVIDIA's GPUs through NVML, which needs nothing from the program."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pynvml

from gputap.spool.metrics import Gpus

_Handle = Any


def _use(gpu: _Handle) -> dict[str, float]:
    rates = pynvml.nvmlDeviceGetUtilizationRates(gpu)
    return {"use": rates.gpu, "memory_use": rates.memory}


_QUERIES: tuple[Callable[[_Handle], dict[str, float]], ...] = (
    _use,
    # The first version counts what the driver reserves as used.
    lambda gpu: {"memory": pynvml.nvmlDeviceGetMemoryInfo(gpu, pynvml.nvmlMemory_v2).used},
    lambda gpu: {"power": pynvml.nvmlDeviceGetPowerUsage(gpu) / 1000},
    lambda gpu: {"clock": pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_SM)},
    lambda gpu: {"memory_clock": pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_MEM)},
    lambda gpu: {"temperature": pynvml.nvmlDeviceGetTemperature(gpu, pynvml.NVML_TEMPERATURE_GPU)},
    lambda gpu: {"throttle_reasons": pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu)},
)


class Nvml:
    """Any call can block for as long as the driver does."""

    def __init__(self) -> None:
        self.gpus = Gpus(failure="NVML lists no GPU with its UUID")
        self._handles: list[_Handle] = []
        try:
            pynvml.nvmlInit()
            count = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            self.gpus.failure, count = f"NVML cannot start: {error}", 0
        for index in range(count):
            # A container or a batch system may deny us some GPUs.
            with suppress(pynvml.NVMLError):
                handle = pynvml.nvmlDeviceGetHandleByIndex(index)
                self.gpus.uuids.append([pynvml.nvmlDeviceGetUUID(handle), *_instances(handle)])
                self._handles.append(handle)

    def read(self, index: int) -> dict[str, float]:
        """Leaves out what this GPU does not report."""
        values: dict[str, float] = {}
        for query in _QUERIES:
            with suppress(pynvml.NVMLError):
                values |= query(self._handles[index])
        return values


def _instances(gpu: _Handle) -> list[str]:
    uuids = []
    with suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
            with suppress(pynvml.NVMLError):
                instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index)
                uuids.append(pynvml.nvmlDeviceGetUUID(instance))
    return uuids
