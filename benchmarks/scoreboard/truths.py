"""What is wrong with each job, and where. These were written before gputap's answers were seen."""

from dataclasses import dataclass
from pathlib import Path

JOBS = Path(__file__).resolve().with_name("jobs")

_PARTS_OF_FILE = {
    "training.py": {"python", "pytorch", "optimizer"},
    "inference.py": {"python", "pytorch"},
    "distributed.py": {"python", "pytorch", "optimizer", "ranks"},
    "xla.py": {"python", "jax"},
    "solver.cu": set(),
}


@dataclass(frozen=True)
class Truth:
    name: str
    file: str
    kind: str | None = None
    """The kind of the right finding. A healthy job has none."""
    place: str | None = None
    """A pattern for the module, kernel or thread. Lines are marked in the job's source."""
    has: tuple[str, ...] = ()
    measure_s: float = 0.8
    """How long each variant is timed. A fault that comes now and then needs longer."""

    @property
    def parts(self) -> set[str]:
        """What the job has, and advice may therefore name."""
        return _PARTS_OF_FILE[self.file] | set(self.has)

    def lines(self) -> list[str]:
        return [
            f"{path.name}:{number}"
            for path in sorted(JOBS.glob("*.py"))
            for number, line in enumerate(path.read_text().splitlines(), 1)
            if line.endswith(f"# place: {self.name}")
        ]


_ALL = [
    Truth("slow_loader", "training.py", "input", has=("loader", "convolution")),
    Truth("needless_sync", "training.py", "synchronization"),
    Truth("unaligned_gemm", "training.py", "unaligned_gemm", r"\bhead\b"),
    Truth("fp32_gemm", "training.py", "fp32_gemm"),
    Truth("unfused_optimizer", "training.py", "unfused_optimizer"),
    Truth("slow_attention", "training.py", "slow_attention", r"blocks\.\S+\.attention"),
    Truth("elementwise", "training.py", "elementwise", r"blocks\.\S+\.mlp"),
    Truth("layout_transposes", "training.py", "layout_transposes", has=("convolution",)),
    Truth("allocator_churn", "training.py", "allocator_churn"),
    Truth("leak", "training.py", "memory_growth"),
    Truth("pageable_copies", "inference.py", "pageable_copies", has=("convolution",)),
    Truth("launch_bound", "inference.py", "launch_bound"),
    Truth("recompilation", "inference.py", "recompilation", measure_s=1.5),
    Truth("gc_pauses", "inference.py", "garbage_collection", measure_s=1.5),
    Truth("gil_thread", "inference.py", "gil_contention", r"\bscorer\b"),
    Truth("jax_recompilation", "xla.py", "recompilation", measure_s=1.5),
    Truth("uncoalesced", "solver.cu", "slow_kernel", r"\brelax_columns\b", measure_s=0.2),
    Truth("tiny_grid", "solver.cu", "small_grid", r"\badd_source\b", measure_s=0.2),
    Truth("straggler", "distributed.py", "straggler"),
    Truth("exposed_communication", "distributed.py", "exposed_communication"),
    Truth("eager_training", "training.py"),
    Truth("compiled_training", "training.py"),
    Truth("convolutional_training", "training.py", has=("convolution",)),
    Truth("graph_inference", "inference.py"),
    Truth("jax_training", "xla.py"),
    Truth("stencil", "solver.cu", measure_s=0.2),
]
TRUTHS = {truth.name: truth for truth in _ALL}
