"""The options that `run` and `attach` share."""

import argparse
import re
from typing import Any

from gputap.capture.options import DEFAULT_FOLDER, RecordOptions
from gputap.cli import rocprofv3_flags
from gputap.cli.rocpd_options import add_format_option
from gputap.model import EXPORT_FORMATS

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600}


def seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", text.strip().lower())
    if not match or match[2] not in _SECONDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 500ms, 10s or 2m")
    return float(match[1]) * _SECONDS[match[2]]


def size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?(?:([kmgt])i?)?b?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 2GB")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def add_record_options(parser: argparse.ArgumentParser) -> None:
    lacking = {"json": "use `gputap query --json`, or -f speedscope"}
    add_format_option(parser, EXPORT_FORMATS, lacking, default="rocpd, which is always written")
    add = parser.add_argument_group("output").add_argument
    add("-d", "--output-directory", metavar="DIR", help=f"default: {DEFAULT_FOLDER}")
    add("-o", "--output-file", metavar="NAME", help="default: %%hostname%%/%%pid%%")
    add("-q", "--quiet", action="store_true", help="print no summary")
    add("--strict", action="store_true", help="fail if anything was lost")

    add = parser.add_argument_group("what to record").add_argument
    add("--pc-sampling", action="store_true", help="sample the GPU's program counters")
    add(
        "--pc-sampling-mode",
        choices=("continuous", "per-dispatch"),
        help="per-dispatch names each sample's launch, at about twice the run time",
    )
    add("--cpu-sampling", type=float, metavar="HZ", help="sample each thread's stack")
    add("--python-stacks", action="store_true", help="the Python stack behind each GPU call")
    add("--metrics", action="store_true", help="GPU and process counters over time")
    add("--all-calls", action="store_true", help="also the calls that only add noise")
    add("--sync-ids", action="store_true", help="CUDA's own ids of event records and waits")

    add = parser.add_argument_group("when to record").add_argument
    add("--delay", type=seconds, default=0.0, metavar="TIME", help="start after this time")
    add("--duration", type=seconds, metavar="TIME", help="stop after this time")
    add(
        "--capture-range",
        metavar="NAME",
        help="only inside this marker range; cudaProfilerApi follows cudaProfilerStart and Stop",
    )
    add("--max-size", type=size, metavar="SIZE", help="stop after this much raw data")
    rocprofv3_flags.add_flags(parser)


def record_options(arguments: argparse.Namespace) -> RecordOptions:
    names = "cpu_sampling python_stacks metrics all_calls sync_ids"
    names += " delay duration capture_range max_size"
    chosen: dict[str, Any] = {name: getattr(arguments, name) for name in names.split()}
    chosen["pc_sampling"] = arguments.pc_sampling or bool(arguments.pc_sampling_mode)
    chosen["pc_sampling_mode"] = arguments.pc_sampling_mode or "continuous"
    chosen["flight"] = getattr(arguments, "flight", None)
    return RecordOptions(**(chosen | rocprofv3_flags.chosen_options(arguments)))
