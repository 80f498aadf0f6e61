"""PC samples as CSV. The first six columns are rocprofv3's."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from gputap.export.csv.cells import Cell, as_text, write_csv
from gputap.store.columns import known
from gputap.store.pc_samples import Instruction, PcSamples
from gputap.store.reader import ProcessTrace

_COLUMNS = (
    *("Sample_Timestamp", "Exec_Mask", "Dispatch_Id", "Instruction", "Instruction_Comment"),
    *("Correlation_Id", "Code_Object_Id", "Instruction_Address", "Kernel_Name", "Source_Text"),
    *("Stall_Reason", "Sample_Count", "Process_Id", "Guid"),
)


def write_pc_samples_csv(processes: Sequence[ProcessTrace], path: Path) -> bool:
    """Returns False, and writes no file, if there are no samples."""
    return write_csv(path, _COLUMNS, chain.from_iterable(map(_rows, processes)))


def _rows(process: ProcessTrace) -> Iterator[tuple[Cell, ...]]:
    samples = PcSamples(process)
    cells: list[tuple[tuple[Cell, ...], tuple[Cell, ...]]] = []
    for chunk in samples.chunks():
        cells += map(_cells, samples.instructions[len(cells) :])
        owner = (process.info.pid, process.info.guid)
        for number, time, mask, dispatch, launch, stall, count in zip(
            chunk.instruction.tolist(),
            known(process.tables.shifted(chunk.timestamp)),
            chunk.exec_mask.tolist(),
            known(chunk.dispatch_id),
            known(chunk.stack_id),
            chunk.stall.tolist(),
            chunk.count.tolist(),
            strict=True,
        ):
            code, place = cells[number]
            reason = as_text(process.names[stall])
            yield time, mask or None, dispatch, *code, launch, *place, reason, count, *owner


def _cells(instruction: Instruction) -> tuple[tuple[Cell, ...], tuple[Cell, ...]]:
    address = None if instruction.offset is None else f"{instruction.offset:#x}"
    return (
        (as_text(instruction.text), as_text(instruction.source)),
        (
            instruction.code_object,
            address,
            as_text(instruction.kernel),
            as_text(instruction.source_text),
        ),
    )
