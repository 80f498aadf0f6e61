"""Reads PC samples, from our tables or from those of rocpd 3.1.0."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints, Kind
from gputap.model import NULL
from gputap.store.columns import look_up
from gputap.store.reader import ProcessTrace

AMD_ISSUED = "ISSUED"
"""Stands in the place of a stall reason when the wave was not stalled."""
AMD_STALLS = (
    *("NONE", "NO_INSTRUCTION_AVAILABLE", "ALU_DEPENDENCY", "WAITCNT", "INTERNAL_INSTRUCTION"),
    *("BARRIER_WAIT", "ARBITER_NOT_WIN", "ARBITER_WIN_EX_STALL", "OTHER_WAIT", "SLEEP_WAIT"),
)


@dataclass(frozen=True)
class Instruction:
    code_object: int | None
    offset: int | None
    kernel: str | None
    text: str | None
    source: str | None
    """As file:line."""
    source_text: str | None = None


@dataclass(frozen=True)
class Samples:
    """`instruction` indexes `PcSamples.instructions`, and `stall` the process's `names`."""

    instruction: Ints
    timestamp: Ints
    dispatch_id: Ints
    stack_id: Ints
    stall: Ints
    exec_mask: NDArray[np.uint64]
    """Zero is unknown."""
    count: Ints


class PcSamples:
    def __init__(self, process: ProcessTrace) -> None:
        self._process = process
        self.instructions: list[Instruction] = []
        """Holds all that the chunks given so far refer to."""

    def chunks(self) -> Iterator[Samples]:
        self.instructions.clear()
        yield from self._ours()
        yield from self._amds()

    def _ours(self) -> Iterator[Samples]:
        tables = self._process.tables
        rows = tables.rows("gputap_instruction")
        for row in rows:
            source = row["file"] and row["file"] + (f":{row['line']}" if row["line"] else "")
            offset = row["offset"] and row["offset"] % 2**64
            place = (row["code_object_id"], offset, row["kernel"], row["text"])
            self.instructions.append(Instruction(*place, source or None, row["source_text"]))
        self.instructions.append(Instruction(None, None, None, None, None))
        ids = np.array([row["id"] for row in rows], np.int64)
        names = "instruction_id timestamp dispatch_id stack_id stall_id exec_mask samples"
        for chunk in tables.chunks("gputap_pc_sample", dict.fromkeys(names.split(), "int")):
            mask = chunk["exec_mask"]
            yield Samples(
                look_up(ids, np.arange(len(ids)), chunk["instruction_id"], missing=len(ids)),
                chunk["timestamp"],
                chunk["dispatch_id"],
                chunk["stack_id"],
                self._process.string_codes(chunk["stall_id"]),
                np.where(mask == NULL, 0, mask).view(np.uint64),
                chunk["samples"],
            )

    def _amds(self) -> Iterator[Samples]:
        process, tables = self._process, self._process.tables
        if not tables.has("rocpd_gpu_pc_sample"):
            return
        listing = {
            (row["code_object_id"], row["code_object_offset"]): (row["instruction"], row["comment"])
            for row in tables.rows("rocpd_disassembly_data")
        }
        stalls = np.array([process.code(name) for name in AMD_STALLS], np.int64)
        numbers: dict[Instruction, int] = {}

        def number(code_object: int, offset: int, kernel: int) -> int:
            known = code_object > 0
            text, comment = listing.get((code_object, offset), (None, None))
            instruction = Instruction(
                code_object if known else None,
                None if offset == NULL else offset % 2**64,
                process.names[kernel] if known and kernel else None,
                text or None,
                comment or None,
            )
            if instruction not in numbers:
                numbers[instruction] = len(self.instructions)
                self.instructions.append(instruction)
            return numbers[instruction]

        order = np.argsort(process.kernels.dispatch_id)
        kernels = process.kernels.take(order)
        names = "code_object_id code_object_offset timestamp dispatch_id correlation_id"
        kinds: dict[str, Kind] = dict.fromkeys(f"{names} wave_issued stall_reason".split(), "int")
        for chunk in tables.chunks("rocpd_gpu_pc_sample", {**kinds, "exec_mask": "text"}):
            dispatch = np.where(chunk["dispatch_id"] > 0, chunk["dispatch_id"], NULL)
            kernel = look_up(kernels.dispatch_id, kernels.name, dispatch, missing=0)
            keys = np.stack([chunk["code_object_id"], chunk["code_object_offset"], kernel], 1)
            places, inverse = np.unique(keys, axis=0, return_inverse=True)
            stall = look_up(np.arange(len(stalls)), stalls, chunk["stall_reason"], missing=0)
            masks = [_mask(text) for text in chunk["exec_mask"].tolist()]
            yield Samples(
                np.array([number(*place) for place in places.tolist()], np.int64)[inverse.ravel()],
                chunk["timestamp"],
                dispatch,
                np.where(chunk["correlation_id"] > 0, chunk["correlation_id"], NULL),
                np.where(chunk["wave_issued"] == 1, process.code(AMD_ISSUED), stall),
                np.array(masks, np.uint64),
                np.ones(len(dispatch), np.int64),
            )


def _mask(text: str | None) -> int:
    try:
        return int(text or "0", 0) % 2**64
    except ValueError:
        return 0
