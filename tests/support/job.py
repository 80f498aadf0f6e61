"""Simulates a job's ranks, each on its own host's clock, and writes a database for each."""

import random
from dataclasses import dataclass, field

from gputap.store.writer import Machine, create_database

MS = 1_000_000
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
TRANSFER_NS, END_SKEW_NS = 300_000, 20_000


@dataclass
class SimulatedRank:
    host: str
    offset: int
    now: int = 10**13
    kernels: list = field(default_factory=list)
    """Of (name, start, end, communicator, sequence), on the true clock."""
    ranges: list = field(default_factory=list)


def simulate(size, seed=0, late=None, slow="gemm", steps=12, group=None, per_host=2):
    """With `group`, each step reduces within groups of that size, and then across them."""
    chance = random.Random(seed)
    offsets = [chance.randrange(-(10**12), 10**12) for _ in range(size)]
    job = [SimulatedRank(f"node{r // per_host}", offsets[r // per_host]) for r in range(size)]
    layout = [{"world": job}]
    if group:
        layout = [{f"tensor{n}": job[n : n + group] for n in range(0, size, group)}]
        layout.append({f"data{n}": job[n::group] for n in range(group)})
    for step in range(steps):
        for communicators in layout:
            for number, rank in enumerate(job):
                for name, spans in (("load", rank.ranges), ("gemm", rank.kernels)):
                    extra = 3 * MS if (number, name) == (late, slow) else 0
                    start, rank.now = (
                        rank.now,
                        rank.now + round(chance.gauss(5 * MS, MS / 8)) + extra,
                    )
                    spans.append((name, start, rank.now, None, None))
            for name, members in communicators.items():
                done = max(rank.now for rank in members) + TRANSFER_NS
                for rank in members:
                    start, rank.now = rank.now, done + chance.randrange(END_SKEW_NS)
                    rank.kernels.append((ALL_REDUCE, start, rank.now, name, step))
    return job


def write_job(job, folder, is_labelled=False, has_streams=False):
    for number, rank in enumerate(job):
        with create_database(folder / f"{number}_results.db") as writer:
            writer.metadata.update(rank=number, world_size=len(job))
            _write_rank(writer, rank, 1000 + number, is_labelled, has_streams)
    return folder


def _write_rank(writer, rank, pid, is_labelled, has_streams):
    def times(spans):
        return {n: [span[i] + rank.offset for span in spans] for i, n in ((1, "start"), (2, "end"))}

    writer.describe_process(Machine(rank.host), pid)
    writer.insert("rocpd_info_agent", id=1, type="GPU", type_index=0)
    writer.insert(
        "rocpd_info_kernel_symbol", id=[0, 1], code_object_id=0, display_name=["gemm", ALL_REDUCE]
    )
    events = writer.add_events(len(rank.ranges), category_id=writer.string("MARKER_CORE_RANGE_API"))
    writer.insert(
        "rocpd_region", event_id=events, tid=1, name_id=writer.string("load"), **times(rank.ranges)
    )
    events = writer.add_events(len(rank.kernels))
    names, _, _, communicators, numbers = zip(*rank.kernels, strict=True)
    writer.insert(
        "rocpd_kernel_dispatch",
        **{f"{kind}_size_{axis}": 1 for kind in ("grid", "workgroup") for axis in "xyz"},
        event_id=events,
        dispatch_id=events,
        agent_id=1,
        queue_id=0,
        **times(rank.kernels),
        kernel_id=[int(name == ALL_REDUCE) for name in names],
        stream_id=[len(name or "") if has_streams else 1 for name in communicators],
    )
    if is_labelled:
        writer.insert("gputap_collective", id=events, communicator=communicators, sequence=numbers)
