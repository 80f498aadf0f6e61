"""The process's own row, the facts of its recording, and all that was lost."""

import json
import shlex

from gputap.ingest.context import Context
from gputap.model import RANK_VARIABLES, WORLD_SIZE_VARIABLES, first_number
from gputap.store.writer import Machine


def describe_process(context: Context) -> None:
    writer, facts, state = context.writer, context.facts, context.state
    reported = next(iter(context.definitions.rows("ProcessStart").dicts()), {})
    command = facts.command or context.texts[reported.get("command", 0)].split("\0")[:-1]
    writer.describe_process(
        Machine(**facts.machine),
        context.pid,
        ppid=reported.get("ppid", facts.ppid),
        init=context.start_ns,
        start=context.start_ns,
        end=context.end_ns,
        fini=context.end_ns,
        command=shlex.join(command),
        environment=json.dumps(facts.environment),
    )
    writer.metadata.update(
        producer=f"gputap {facts.version}",
        source="attach" if facts.is_attached else "run",
        realtime_offset_ns=facts.realtime_offset_ns,
        recording_start_ns=context.start_ns,
        recording_end_ns=context.end_ns,
    )
    for tag, variables in (("rank", RANK_VARIABLES), ("world_size", WORLD_SIZE_VARIABLES)):
        if (number := first_number(facts.environment, variables)) is not None:
            writer.metadata[tag] = number
    pauses = [{"start": start, "end": end, "is_hold": 0} for start, end in context.pauses()]
    writer.insert_rows("gputap_pause", pauses)

    for name, count, detail in state.losses:
        writer.lose(name, count, detail)
    if context.spool.has_write_failed and "recording_stopped_early" not in writer.losses:
        writer.lose("recording_stopped_early", 1, "cannot write the spool: its disk was full")
    writer.lose("cut_records", context.cut_files, "the collector was stopped while writing them")
    for row in context.definitions.rows("Note").dicts():
        writer.note(context.texts[row["topic"]], context.texts[row["text"]])
    for topic, text in state.notes:
        writer.note(topic, text)
