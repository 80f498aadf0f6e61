"""PC samples as CSV. The first six columns are rocprofv3's."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from gputap._native.sqlite import Ints
from gputap.model import NULL
from gputap.store.pc_samples import Instruction, PcSamples
from gputap.store.reader import ProcessTrace

_COLUMNS = (
    *("Sample_Timestamp", "Exec_Mask", "Dispatch_Id", "Instruction", "Instruction_Comment"),
    *("Correlation_Id", "Code_Object_Id", "Instruction_Address", "Kernel_Name", "Source_Text"),
    *("Stall_Reason", "Sample_Count", "Process_Id", "Guid"),
)

Cell = int | str | None


def write_pc_samples_csv(processes: Sequence[ProcessTrace], path: Path) -> bool:
    """Returns False, and writes no file, if there are no samples."""
    rows = chain.from_iterable(map(_rows, processes))
    first = next(rows, None)
    if first is None:
        return False
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows(chain([_COLUMNS, first], rows))
    return True


def _rows(process: ProcessTrace) -> Iterator[tuple[Cell, ...]]:
    samples = PcSamples(process)
    cells: list[tuple[tuple[Cell, ...], tuple[Cell, ...]]] = []
    for chunk in samples.chunks():
        cells += map(_cells, samples.instructions[len(cells) :])
        owner = (process.info.pid, process.info.guid)
        for number, time, mask, dispatch, launch, stall, count in zip(
            chunk.instruction.tolist(),
            _known(chunk.timestamp),
            chunk.exec_mask.tolist(),
            _known(chunk.dispatch_id),
            _known(chunk.stack_id),
            chunk.stall.tolist(),
            chunk.count.tolist(),
            strict=True,
        ):
            code, place = cells[number]
            reason = _text(process.names[stall])
            yield time, mask or None, dispatch, *code, launch, *place, reason, count, *owner


def _cells(instruction: Instruction) -> tuple[tuple[Cell, ...], tuple[Cell, ...]]:
    address = None if instruction.offset is None else f"{instruction.offset:#x}"
    return (
        (_text(instruction.text), _text(instruction.source)),
        (
            instruction.code_object,
            address,
            _text(instruction.kernel),
            _text(instruction.source_text),
        ),
    )


def _known(column: Ints) -> list[int | None]:
    return [None if value == NULL else value for value in column.tolist()]


def _text(text: str | None) -> str | None:
    return "'" + text if text and text[0] in "=+-@\t\r" else text
