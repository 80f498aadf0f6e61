"""Calls into a GPU runtime become regions with arguments."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.ingest.arguments import Arguments
from gputap.ingest.context import Context
from gputap.ingest.launches import Launches
from gputap.ingest.python_stacks import PythonStacks
from gputap.ingest.signatures import Signature, Signatures
from gputap.ingest.spans import OPEN
from gputap.ingest.threads import Threads
from gputap.model import NULL
from gputap.runtime_calls import CREATED_STREAM, STREAM
from gputap.spool.records import Rows
from gputap.store.columns import map_rows
from gputap.symbols.demangle import demangle

_STREAM_PARAMETERS = {*STREAM, *CREATED_STREAM}


class Calls:
    def __init__(
        self, context: Context, threads: Threads, stacks: PythonStacks, with_arguments: bool
    ) -> None:
        self._with_arguments = with_arguments
        self._context = context
        self._writer = context.writer
        self._threads = threads
        self._signatures = Signatures(context.texts)
        self._stacks = stacks
        self._launches: list[Ints] = [np.empty((8, 0), np.int64)]

    def add(self, rows: Rows) -> None:
        if len(rows) == 0:
            return
        writer, signatures = self._writer, self._signatures
        numbers, kind = np.unique(rows["signature"], return_inverse=True)
        kinds = [signatures[number] for number in numbers.tolist()]
        events = writer.add_events(
            len(rows),
            category_id=writer.strings(signature.category for signature in kinds)[kind],
            stack_id=rows["id"],
            parent_stack_id=rows["parent"],
        )
        thread, is_open = self._threads.rows(rows["thread"]), rows["end"] == OPEN
        writer.insert(
            "rocpd_region",
            tid=thread,
            start=rows["start"],
            end=np.where(is_open, self._context.end_ns, rows["end"]),
            name_id=writer.strings(signature.name for signature in kinds)[kind],
            event_id=events,
        )

        result, stream = np.full((2, len(rows)), NULL)
        arguments = Arguments()
        order = np.argsort(kind, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(kind))[:-1])
        for signature, group in zip(kinds, groups, strict=True):
            calls = rows.take(group)
            result[group] = self._results(signature, calls)
            whole = calls.tail_sizes == 8 * signature.words
            calls, group = calls.take(whole), group[whole]
            words = calls.tails().data.view(np.int64).reshape(len(calls), signature.words)
            stream[group] = _stream_argument(signature, words)
            if self._with_arguments:
                _add_arguments(
                    arguments, signature, words, calls["unknown_arguments"], events[group]
                )
        arguments.write(writer)

        writer.insert(
            "gputap_call",
            id=events,
            vendor_id=rows["vendor_id"],
            result_id=result,
            kernel_name_id=map_rows(self._kernel_name, rows["kernel"]),
            call_stack_id=self._stacks.rows(rows["python_stack"]),
            is_open=is_open,
            is_captured=rows.flag("Call.IsCaptured"),
        )
        flags = [rows.flag(f"Call.{n}") for n in ("ExpectsWork", "ExpectsCopy", "LaunchesGraph")]
        columns = [rows["vendor_id"], rows["id"], rows["parent"], thread, stream, *flags]
        self._launches.append(np.stack(columns))

    def launches(self) -> Launches:
        columns, self._launches = np.concatenate(self._launches, axis=1), []
        return Launches(*columns)

    def _results(self, signature: Signature, calls: Rows) -> Ints:
        codes, texts = signature.result.format(calls["result"][:, None])
        return np.where(calls.flag("Call.HasResult"), self._writer.strings(texts)[codes], NULL)

    def _kernel_name(self, number: int) -> int:
        name = self._context.texts[number]
        return self._writer.string(demangle(name)) if name else NULL


def _stream_argument(signature: Signature, words: Ints) -> Ints:
    stream, at = np.full(len(words), NULL), 0
    for parameter in signature.parameters:
        width = len(parameter.template.conversions)
        if parameter.name in _STREAM_PARAMETERS and width:
            stream = words[:, at]
        at += width
    return stream


def _add_arguments(
    out: Arguments, signature: Signature, words: Ints, unknown: Ints, events: Ints
) -> None:
    at = 0
    for position, parameter in enumerate(signature.parameters):
        width = len(parameter.template.conversions)
        codes, texts = parameter.template.format(words[:, at : at + width])
        values = np.where(unknown >> position & 1, -1, codes + out.values(texts))
        out.add(events, position, out.label(parameter.type), out.label(parameter.name), values)
        at += width
