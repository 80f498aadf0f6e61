"""Corrects what early versions of rocprof-sys store wrongly."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.store.tables import Tables, literal, quote

_WORK_CATEGORIES = {
    "rocm_kernel_dispatch": "rocpd_kernel_dispatch",
    "rocm_memory_copy": "rocpd_memory_copy",
}
_UNSUPPORTED_READING = 0xFFFF
"""AMD SMI's value for a sensor that the GPU lacks."""
_SENSOR_UNITS = ("%", "w", "°c")
_IMPOSSIBLE_MEGABYTES = 2 * 10**7
_RAW_PER_UNIT = {"MB": 1e6, "sec": 1e9}


def region_filter(tables: Tables) -> str | None:
    """A condition that leaves out the regions which repeat a kernel or a copy, if there are any."""
    repeated = [name for name, table in _WORK_CATEGORIES.items() if not tables.is_empty(table)]
    names = ", ".join(map(literal, repeated))
    rows = tables.select("CAST(id AS INTEGER)", "rocpd_string", f"string IN ({names})")
    if not rows:
        return None
    events, categories = quote(f"rocpd_event{tables.suffix}"), ", ".join(str(r[0]) for r in rows)
    return (
        f"NOT EXISTS (SELECT 1 FROM {events} e"
        f" WHERE e.id = event_id AND e.category_id IN ({categories}))"
    )


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    time: Ints
    value: NDArray[np.float64]


def stores_raw_units(tables: Tables, counters: dict[int, dict[str, Any]]) -> bool:
    """Whether values that are labelled MB and sec are bytes and nanoseconds."""
    sizes = ", ".join(str(row) for row, counter in counters.items() if counter["units"] == "MB")
    if not sizes or not tables.has("rocpd_pmc_event"):
        return False
    too_large = f"pmc_id IN ({sizes}) AND value > {_IMPOSSIBLE_MEGABYTES} LIMIT 1"
    return bool(tables.select("1", "rocpd_pmc_event", too_large))


def corrected(metric: Metric, has_raw_units: bool) -> Iterator[Metric]:
    name, unit, time, value = metric.name, metric.unit, metric.time, metric.value
    if name.startswith("device_") and unit.lower() in _SENSOR_UNITS:
        time, value = time[value != _UNSUPPORTED_READING], value[value != _UNSUPPORTED_READING]
    if name == "process_page_fault" and unit == "MB" and has_raw_units:
        # One counter holds two values at each time: the faults, and the resident bytes.
        order = np.lexsort((value, time))
        time, value = time[order], value[order]
        is_faults = np.append(time[:-1] == time[1:], False)
        yield Metric(name, "", time[is_faults], value[is_faults])
        name, time, value = "process_physical_memory", time[~is_faults], value[~is_faults]
    if has_raw_units:
        value = value / _RAW_PER_UNIT.get(unit, 1)
    if len(time):
        yield Metric(name, unit, time, value)
