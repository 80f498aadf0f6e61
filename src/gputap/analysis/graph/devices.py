"""Which GPU is current for a call, where the call does not say."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.search import groups, last_before, nearest, numbered
from gputap.analysis.graph.work import GpuWork
from gputap.model import NULL
from gputap.runtime_calls import PER_THREAD_STREAM, Role
from gputap.store.columns import look_up, pick
from gputap.store.reader import ProcessTrace


def current_devices(process: ProcessTrace, calls: Calls, work: GpuWork) -> Ints:
    """An agent row for each call, or NULL."""
    gpus = {agent.index: agent.row for agent in process.agents.values() if agent.type == "GPU"}
    is_launched = (work.call >= 0) & np.isin(work.agent, list(gpus.values()))
    launch, agent = work.call[is_launched], work.agent[is_launched]
    switches = calls.having(Role.SET_DEVICE)
    switches = switches[calls.number[switches] != NULL]
    if len(switches) == 0 and len(used := np.unique(agent)) <= 1:
        return np.full(len(calls), next(iter([*used, *gpus.values()]), NULL))

    rows = np.arange(len(calls))
    latest = last_before(calls.thread[switches], switches, calls.thread, rows)
    ordinal = pick(calls.number[switches], latest)
    gpus |= _renumbered(gpus, ordinal[launch], calls.stream[launch], agent)
    chosen = look_up(
        np.array(list(gpus), np.int64), np.array(list(gpus.values()), np.int64), ordinal
    )

    setting = numbered(calls.thread, ordinal)
    shown = pick(agent, nearest(setting[launch], launch, setting, rows))
    # A thread that neither chooses nor launches is on the first device.
    return np.where(chosen != NULL, chosen, np.where(shown != NULL, shown, gpus.get(0, NULL)))


def _renumbered(gpus: dict[int, int], ordinal: Ints, handle: Ints, agent: Ints) -> dict[int, int]:
    """A device's number in the program differs from the machine's when some GPUs are hidden.

    Work on a default stream shows which GPU is current. Any other stream may be another GPU's.
    """
    chosen = {number: rows for number, rows in groups(ordinal) if number != NULL}
    are_hidden = not np.isin([gpus.get(number, NULL) for number in chosen], agent).all()
    found = {}
    for number, rows in chosen.items():
        on_default = rows[(handle[rows] != NULL) & (handle[rows] <= PER_THREAD_STREAM)]
        if len(on_default) or are_hidden:
            seen, counts = np.unique(
                agent[on_default if len(on_default) else rows], return_counts=True
            )
            found[number] = int(seen[np.argmax(counts)])
    return found if len(set(found.values())) == len(found) else {}
