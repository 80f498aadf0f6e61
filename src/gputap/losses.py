"""What each loss name means. `scripts/write-losses-page` makes docs/losses.md from this table."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, StrEnum, auto


class Unit(StrEnum):
    """What a loss's count counts."""

    BUFFERS = "buffers"
    CALLS = "calls"
    COUNTER_SAMPLES = "counter samples"
    CPU_SAMPLES = "CPU samples"
    EVENTS = "times"
    """How often it happened. How much was lost is unknown."""
    FILES = "files"
    GPUS = "GPUs"
    GPU_OPERATIONS = "GPU operations"
    """Kernels, copies and memsets."""
    LAUNCHES = "launches"
    NAMES = "names"
    PC_SAMPLES = "PC samples"
    PROCESSES = "processes"
    RANGES = "ranges"
    RECORDS = "records"
    ROWS = "rows"
    THREADS = "threads"


class Data(Flag):
    """The parts of a trace, which losses damage and commands read."""

    NOTHING = 0
    GPU_WORK = auto()
    CALLS = auto()
    MARKERS = auto()
    WAITS = auto()
    THREADS = auto()
    PYTHON_STACKS = auto()
    CPU_SAMPLES = auto()
    PC_SAMPLES = auto()
    METRICS = auto()
    COUNTERS = auto()
    TRACING = GPU_WORK | CALLS | MARKERS
    EVERYTHING = (
        TRACING | WAITS | THREADS | PYTHON_STACKS | CPU_SAMPLES | PC_SAMPLES | METRICS | COUNTERS
    )


COMMAND_INPUTS = {
    "critical-path": Data.GPU_WORK | Data.CALLS | Data.WAITS,
    "diff": Data.TRACING,
    "hotspots": Data.CPU_SAMPLES | Data.PC_SAMPLES | Data.PYTHON_STACKS,
    "memory": Data.CALLS | Data.PYTHON_STACKS,
    "ranks": Data.GPU_WORK,
    "roofline": Data.GPU_WORK | Data.COUNTERS,
    "steps": Data.TRACING,
    "summary": Data.TRACING,
    "threads": Data.THREADS,
    "waits": Data.GPU_WORK | Data.CALLS | Data.WAITS,
    "whatif": Data.GPU_WORK | Data.CALLS | Data.WAITS,
    "why": Data.GPU_WORK | Data.CALLS | Data.WAITS,
}
"""What each answer depends on. A command that is not listed depends on everything."""


@dataclass(frozen=True)
class LossKind:
    name: str
    meaning: str
    unit: Unit
    affects: Data
    fix: str
    is_kept: bool = False
    """Whether what it counts is still in the trace, though incomplete."""

    @property
    def hides_gpu_work(self) -> bool:
        """Whether the GPU may have been busy where the trace shows it idle."""
        return Data.GPU_WORK in self.affects

    def changes(self, command: str) -> bool:
        return bool(self.affects & COMMAND_INPUTS.get(command, Data.EVERYTHING))

    def sentence(self, count: int, share: float | None = None) -> str:
        """The meaning, then the amount: "... (1,200 PC samples, 15%)."."""
        amounts = [f"{count:,} {self.unit}"] if count != 1 else []
        if share is not None:
            amounts.append("under 0.1%" if share < 0.001 else f"{share:.1%}")
        if not amounts:
            return self.meaning if self.unit is Unit.EVENTS else f"{self.meaning[:-1]} (1)."
        return f"{self.meaning[:-1]} ({', '.join(amounts)})."


def describe(name: str) -> LossKind:
    """A name from another version of gputap is assumed to affect everything."""
    return KINDS.get(name) or LossKind(
        name,
        meaning=f"The trace has a loss that this version of gputap does not know: {name}.",
        unit=Unit.EVENTS,
        affects=Data.EVERYTHING,
        fix="Open the trace with the version of gputap that recorded it.",
    )


def shares(counts: Mapping[str, int], recorded: Mapping[Unit, int]) -> dict[str, float]:
    """Each loss as a fraction of all that there was, for the units whose number is `recorded`."""
    totals = Counter(recorded)
    for name, count in counts.items():
        kind = describe(name)
        if not kind.is_kept:
            totals[kind.unit] += count
    found = {}
    for name, count in counts.items():
        unit = describe(name).unit
        if unit in recorded and totals[unit]:
            # A time window can hold fewer than the whole recording lost.
            found[name] = min(1.0, count / totals[unit])
    return found


# Sorted by name. A released name is never removed: old databases hold it.
_TABLE = (
    LossKind(
        "agent_refused",
        meaning="The agent could not be loaded, so no calls, GPU work or markers were recorded.",
        unit=Unit.EVENTS,
        affects=Data.TRACING,
        fix="Remove the cause that the detail names. `--cpu-sampling` and `gputap hang` work"
        " without the agent.",
    ),
    LossKind(
        "calls_without_exit",
        meaning="CUPTI reported no exit for a call, so its end is too late.",
        unit=Unit.EVENTS,
        affects=Data.CALLS,
        fix="Distrust the longest calls of that thread.",
    ),
    LossKind(
        "calls_without_python_stack",
        meaning="Calls have no Python stack.",
        unit=Unit.CALLS,
        is_kept=True,
        affects=Data.PYTHON_STACKS,
        fix="If the detail names an unsupported Python, use a supported one. A few at the end of"
        " a recording are normal.",
    ),
    LossKind(
        "capture_ranges_missed",
        meaning="A cudaProfilerStop came with no cudaProfilerStart that gputap saw. After a CUDA"
        " graph, CUPTI is restarted 2 s into a pause, and hears no call for about 30 ms.",
        unit=Unit.EVENTS,
        affects=Data.TRACING,
        fix="Give --capture-range the name of a marker range instead.",
    ),
    LossKind(
        "conditional_graph_iterations",
        meaning="Kernels in the body of a CUDA graph's conditional node were recorded once a"
        " launch. If the body is a loop, its other iterations are missing.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.GPU_WORK,
        fix="Record with `gputap run`, so that the graph is instantiated during the recording.",
    ),
    LossKind(
        "counter_sampler_failed",
        meaning="The sampling of a GPU's hardware counters ended early. Tracing went on.",
        unit=Unit.GPUS,
        affects=Data.COUNTERS,
        fix="The detail names the cause. The samples from before it are kept.",
    ),
    LossKind(
        "counter_samples_dropped",
        meaning="Samples of the hardware counters overflowed their buffer, or had false times.",
        unit=Unit.COUNTER_SAMPLES,
        affects=Data.COUNTERS,
        fix="Leave a core free for gputap, or give a longer `--counter-interval`.",
    ),
    LossKind(
        "counters_refused",
        meaning="A GPU's hardware counters were not sampled. It was still traced.",
        unit=Unit.GPUS,
        affects=Data.COUNTERS,
        fix="Remove the cause that the detail names. `gputap doctor` checks the permissions and"
        " the counters.",
    ),
    LossKind(
        "cpu_python_stacks",
        meaning="CPU samples have native frames only: the Python stack changed during the read,"
        " or was read too late.",
        unit=Unit.CPU_SAMPLES,
        is_kept=True,
        affects=Data.CPU_SAMPLES,
        fix="A few are normal. If there are many, lower `--cpu-sampling` or leave gputap a free"
        " CPU core.",
    ),
    LossKind(
        "cpu_sample_buffers_full",
        meaning="A perf ring buffer was full, and Linux before 6.0 does not count all that it"
        " drops.",
        unit=Unit.EVENTS,
        affects=Data.CPU_SAMPLES,
        fix="Lower `--cpu-sampling`, or leave gputap a free CPU core.",
    ),
    LossKind(
        "cpu_samples",
        meaning="CPU samples were dropped: gputap fell behind, or could not write its spool.",
        unit=Unit.CPU_SAMPLES,
        affects=Data.CPU_SAMPLES,
        fix="Lower `--cpu-sampling`, leave gputap a free CPU core, or free disk space.",
    ),
    LossKind(
        "cpu_samples_outside_threads",
        meaning="CPU samples were discarded because no thread with their id was known at their"
        " time.",
        unit=Unit.CPU_SAMPLES,
        affects=Data.CPU_SAMPLES,
        fix="A few are normal in a program whose threads are short-lived.",
    ),
    LossKind(
        "cpu_sampling_throttled",
        meaning="The kernel throttled CPU sampling.",
        unit=Unit.EVENTS,
        affects=Data.CPU_SAMPLES,
        fix="Lower `--cpu-sampling`, or raise `kernel.perf_event_max_sample_rate`.",
    ),
    LossKind(
        "cpu_stacks_cut",
        meaning="Native stacks lack their outer frames: they are deeper than 32 KiB, or pass"
        " through code with no unwind tables.",
        unit=Unit.CPU_SAMPLES,
        is_kept=True,
        affects=Data.CPU_SAMPLES,
        fix="Self times are right. For whole stacks, build with `-fasynchronous-unwind-tables`.",
    ),
    LossKind(
        "cpu_stacks_not_merged",
        meaning="Python and native frames are stored separately, because Python had moved on when"
        " its stack was read.",
        unit=Unit.CPU_SAMPLES,
        is_kept=True,
        affects=Data.NOTHING,
        fix="Normal in a Python program. Both stacks count in `gputap hotspots`.",
    ),
    LossKind(
        "cupti_failed",
        meaning="CUPTI reported a fatal error, and recorded nothing after it.",
        unit=Unit.EVENTS,
        affects=Data.CALLS | Data.GPU_WORK | Data.PC_SAMPLES,
        fix="Run `gputap doctor`, and use a CUPTI that matches the driver.",
    ),
    LossKind(
        "cut_records",
        meaning="A spool file ends in a partial record, because gputap was stopped while writing.",
        unit=Unit.FILES,
        affects=Data.EVERYTHING,
        fix="Distrust the last moments of the recording.",
    ),
    LossKind(
        "cut_texts",
        meaning="Marker names or arguments were truncated to 1 MiB.",
        unit=Unit.NAMES,
        affects=Data.MARKERS,
        fix="Pass shorter texts.",
    ),
    LossKind(
        "damaged_records",
        meaning="The program overwrote gputap's shared memory, and the records there were"
        " discarded.",
        unit=Unit.RECORDS,
        affects=Data.TRACING,
        fix="Look for a stray write in the program, for example with AddressSanitizer.",
    ),
    LossKind(
        "descendants_not_recorded",
        meaning="A child process could not be recorded.",
        unit=Unit.PROCESSES,
        affects=Data.TRACING,
        fix="Remove the cause that the detail names, or attach to the child by its pid.",
    ),
    LossKind(
        "detach_pending",
        meaning="The detach had not finished when gputap exited, so the last GPU work may be"
        " missing.",
        unit=Unit.EVENTS,
        affects=Data.GPU_WORK,
        fix="The detach completes once the process runs again and its GPU work ends. `gputap"
        " hang` says what it waits for.",
    ),
    LossKind(
        "dispatch_counters_missing",
        meaning="Kernels have no counters of `--pmc`: they were in flight when it stopped.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.COUNTERS,
        fix="None is needed if each kernel ran often. Otherwise record for longer.",
    ),
    LossKind(
        "dropped_names",
        meaning="Names were dropped, so some calls, kernels or ranges have none.",
        unit=Unit.NAMES,
        affects=Data.CALLS | Data.MARKERS,
        fix="Leave gputap a free CPU core, and the program some free memory.",
    ),
    LossKind(
        "dropped_records",
        meaning="Records were dropped because gputap fell behind the program.",
        unit=Unit.RECORDS,
        affects=Data.TRACING,
        fix="Record less: a shorter `--duration`, or no `--all-calls`. Leave gputap a free CPU"
        " core.",
    ),
    LossKind(
        "failed_callbacks",
        meaning="One of gputap's callbacks failed, and its records are missing.",
        unit=Unit.EVENTS,
        affects=Data.CALLS | Data.GPU_WORK,
        fix="Report it, with the log of `--verbose`.",
    ),
    LossKind(
        "gpu_buffers_cut",
        meaning="A CUPTI buffer held an incomplete record, which hides the records after it.",
        unit=Unit.BUFFERS,
        affects=Data.GPU_WORK,
        fix="Distrust idle time near the end of the recording.",
    ),
    LossKind(
        "gpu_metrics",
        meaning="A GPU's metrics could not be read from NVML.",
        unit=Unit.GPUS,
        affects=Data.METRICS,
        fix="Check that `nvidia-smi` lists the GPU. AMD's GPUs are not in NVML.",
    ),
    LossKind(
        "gpu_record_kinds_refused",
        meaning="CUPTI refused to record one kind of GPU activity, such as copies.",
        unit=Unit.EVENTS,
        affects=Data.GPU_WORK,
        fix="Run `gputap doctor`, and use a CUPTI that matches the driver.",
    ),
    LossKind(
        "gpu_records_dropped",
        meaning="CUPTI or rocprofiler-sdk dropped records of GPU work for lack of buffer space.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.GPU_WORK,
        fix="Record less: a shorter `--duration`, or no `--all-calls`. Leave gputap a free CPU"
        " core.",
    ),
    LossKind(
        "gpu_records_taken",
        meaning="Another profiler in the program, such as torch.profiler, took over GPU tracing.",
        unit=Unit.EVENTS,
        affects=Data.CALLS | Data.GPU_WORK,
        fix="Turn the other profiler off, or open its trace with gputap.",
    ),
    LossKind(
        "gpu_work_unfinished",
        meaning="GPU work had not ended when the recording did, or when `gputap hang` asked.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.GPU_WORK,
        fix="Normal for a stuck program. `gputap hang` names the work.",
    ),
    LossKind(
        "gpu_work_without_record",
        meaning="GPU work had not ended, or the runtime had not reported it, when the recording"
        " ended.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.GPU_WORK,
        fix="A few at a detach are normal. Otherwise synchronize each stream before the recording"
        " ends.",
    ),
    LossKind(
        "gpu_work_without_times",
        meaning="The runtime reported GPU work with no valid timestamps.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.GPU_WORK,
        fix="If there are many, update the runtime and its profiling library.",
    ),
    LossKind(
        "graph_nodes_without_launch",
        meaning="CUPTI gave a CUDA graph's kernels a wrong correlation id, so they are stored with"
        " no launch.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.CALLS,
        fix="Use CUPTI 13.1 Update 1 or later.",
    ),
    LossKind(
        "launches_without_gpu_record",
        meaning="Launches have no GPU record: their work had not ended, or was not reported, when"
        " the recording ended.",
        unit=Unit.LAUNCHES,
        is_kept=True,
        affects=Data.GPU_WORK,
        fix="A few at a detach or a crash are normal. Distrust idle time near the end of the"
        " recording.",
    ),
    LossKind(
        "markers_taken",
        meaning="Another tool holds ROCTx's hook, so ROCTx ranges were not recorded.",
        unit=Unit.EVENTS,
        affects=Data.MARKERS,
        fix="Turn the other tool off.",
    ),
    LossKind(
        "metrics",
        meaning="Metrics could not be written to the spool.",
        unit=Unit.EVENTS,
        affects=Data.METRICS,
        fix="Free disk space, or choose another folder with `-d`.",
    ),
    LossKind(
        "pc_samples_cut_at_exit",
        meaning="The last tenth of a second of PC samples is missing: sampling could not be stopped"
        " while the program exited.",
        unit=Unit.EVENTS,
        affects=Data.PC_SAMPLES,
        fix="Join the threads that launch kernels before the program exits, or use --duration.",
    ),
    LossKind(
        "pc_samples_dropped",
        meaning="PC samples were dropped because the GPU sampled faster than they were read.",
        unit=Unit.PC_SAMPLES,
        affects=Data.PC_SAMPLES,
        fix="Raise `--pc-sampling-interval`.",
    ),
    LossKind(
        "pc_samples_invalid",
        meaning="The GPU marked PC samples as invalid, or their format is unknown to gputap.",
        unit=Unit.PC_SAMPLES,
        affects=Data.PC_SAMPLES,
        fix="A few are normal. If there are many, try another `--pc-sampling-method`.",
    ),
    LossKind(
        "pc_samples_unresolved",
        meaning="PC samples have no instruction or source line, because their code could not be"
        " found or disassembled.",
        unit=Unit.PC_SAMPLES,
        is_kept=True,
        affects=Data.PC_SAMPLES,
        fix="Run `gputap doctor`, which checks for a disassembler. Kernel totals are right.",
    ),
    LossKind(
        "pc_samples_without_pc",
        meaning="PC samples have no program counter: they fell in graphs instantiated before"
        " sampling began, or in CUPTI's own kernels.",
        unit=Unit.PC_SAMPLES,
        affects=Data.PC_SAMPLES,
        fix="To sample CUDA graphs, start the program with `gputap run --pc-sampling`.",
    ),
    LossKind(
        "pc_sampling_failed_reads",
        meaning="A read of PC samples failed.",
        unit=Unit.EVENTS,
        affects=Data.PC_SAMPLES,
        fix="The detail gives CUPTI's error. Check that no other tool uses the GPU's counters.",
    ),
    LossKind(
        "pc_sampling_overflows",
        meaning="The PC sampling buffer overflowed, and lost an unknown number of samples.",
        unit=Unit.EVENTS,
        affects=Data.PC_SAMPLES,
        fix="Raise `--pc-sampling-interval`.",
    ),
    LossKind(
        "pc_sampling_refused",
        meaning="PC sampling could not start on a GPU, which was still traced.",
        unit=Unit.EVENTS,
        affects=Data.PC_SAMPLES,
        fix="Remove the cause that the detail names. `gputap doctor` checks the permissions and"
        " the counters.",
    ),
    LossKind(
        "profiler_dropped_events",
        meaning="The profiler that wrote an imported trace dropped events.",
        unit=Unit.EVENTS,
        affects=Data.TRACING,
        fix="Trace fewer steps, or raise that profiler's limit. Of a JAX trace, name the"
        " .xplane.pb file.",
    ),
    LossKind(
        "python_stacks_cut",
        meaning="Python stacks hundreds of frames deep have only their innermost frames.",
        unit=Unit.CALLS,
        is_kept=True,
        affects=Data.PYTHON_STACKS,
        fix="The launching line is right; only outer callers are missing.",
    ),
    LossKind(
        "ranges_without_start",
        meaning="Ranges ended with no recorded start: they began before the recording, or were"
        " ended twice.",
        unit=Unit.RANGES,
        affects=Data.MARKERS,
        fix="A few are normal after an attach. Otherwise check that pushes and pops match.",
    ),
    LossKind(
        "recording_stopped_early",
        meaning="The recording stopped before it was meant to; what came earlier is kept.",
        unit=Unit.EVENTS,
        affects=Data.EVERYTHING,
        fix="Remove the cause that the detail names, such as a full disk.",
    ),
    LossKind(
        "records_from_signal_handlers",
        meaning="Records were dropped because a signal handler made them in the middle of another"
        " record.",
        unit=Unit.RECORDS,
        affects=Data.CALLS | Data.MARKERS,
        fix="Move markers and GPU calls out of signal handlers.",
    ),
    LossKind(
        "rocm_records_unreadable",
        meaning="rocprofiler-sdk delivered records that are shorter than those of version 1.0.",
        unit=Unit.RECORDS,
        affects=Data.CALLS | Data.GPU_WORK | Data.PC_SAMPLES,
        fix="Use rocprofiler-sdk 1.0 or later.",
    ),
    LossKind(
        "rocm_services_not_started",
        meaning="A tracing service of rocprofiler-sdk did not start.",
        unit=Unit.EVENTS,
        affects=Data.TRACING,
        fix="The detail gives the SDK's error. Turn other ROCm tools off.",
    ),
    LossKind(
        "rows_without_valid_times",
        meaning="Rows of the database lack a time or end before they start, and are skipped.",
        unit=Unit.ROWS,
        affects=Data.TRACING,
        fix="The tool that wrote the database was probably stopped early. Record again if there"
        " are many.",
    ),
    LossKind(
        "runtimes_not_recorded",
        meaning="A GPU runtime in the process could not be recorded.",
        unit=Unit.EVENTS,
        affects=Data.CALLS | Data.GPU_WORK | Data.PC_SAMPLES,
        fix="Remove the cause that the detail names. `gputap doctor` says what is missing.",
    ),
    LossKind(
        "stream_records_dropped",
        meaning="Records were left out of a stream, because its consumer fell 64 MB behind.",
        unit=Unit.RECORDS,
        affects=Data.TRACING,
        fix="Do less for each batch, or ask for fewer `tables`. The database still has them.",
    ),
    LossKind(
        "threads_without_native_stacks",
        meaning="Threads got no perf event, so they have no native stacks while they run.",
        unit=Unit.THREADS,
        is_kept=True,
        affects=Data.CPU_SAMPLES,
        fix="Raise the limit that the detail names.",
    ),
    LossKind(
        "too_many_open_ranges",
        meaning="Ranges or calls were dropped because over 8,000 were open at once.",
        unit=Unit.RECORDS,
        affects=Data.CALLS | Data.MARKERS,
        fix="Check that the program ends the ranges that it starts.",
    ),
    LossKind(
        "unknown_threads",
        meaning="Threads have no id or name, because their first record was dropped.",
        unit=Unit.THREADS,
        is_kept=True,
        affects=Data.THREADS,
        fix="Record less: a shorter `--duration`, or no `--all-calls`. Leave gputap a free CPU"
        " core.",
    ),
    LossKind(
        "unsupported_gpu_rows",
        meaning="Rows of an imported trace may be GPU work, but are of a kind that gputap does not"
        " read.",
        unit=Unit.ROWS,
        affects=Data.GPU_WORK,
        fix="The detail names the kind. Open the file in the tool that wrote it to see them.",
    ),
    LossKind(
        "unsupported_rows",
        meaning="Rows of an imported trace are of a kind that gputap does not read, such as"
        " scheduling events.",
        unit=Unit.ROWS,
        affects=Data.NOTHING,
        fix="Open the file in the tool that wrote it to see them.",
    ),
    LossKind(
        "untimed_gpu_work",
        meaning="Kernels or copies were skipped, because the vendor's tracer could not time them.",
        unit=Unit.GPU_OPERATIONS,
        affects=Data.GPU_WORK,
        fix="With another profiler, synchronize the GPU before it stops. With gputap, use CUPTI"
        " 13.1 or later.",
    ),
    LossKind(
        "unusable_rows",
        meaning="Rows of an imported trace were skipped: they lack a time or a GPU, end before"
        " they start, or have the wrong number of cells.",
        unit=Unit.ROWS,
        affects=Data.TRACING,
        fix="The detail names the first fault. Export the trace again if there are many.",
    ),
    LossKind(
        "unusable_sync_records",
        meaning="Imported synchronization records are of an unknown kind or belong to no call, so"
        " those waits are inferred.",
        unit=Unit.ROWS,
        affects=Data.WAITS,
        fix="Check the evidence that `gputap waits` gives for each wait.",
    ),
)
KINDS = {kind.name: kind for kind in _TABLE}
