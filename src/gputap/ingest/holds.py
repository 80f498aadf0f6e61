"""The times for which gputap or the vendor's tool kept one of the program's threads."""

from gputap.ingest.context import Context
from gputap.ingest.threads import Threads
from gputap.model import format_duration


def write_holds(context: Context, threads: Threads) -> None:
    holds = context.definitions.rows("Hold")
    if len(holds) == 0:
        return
    start, end = holds["start"], holds["end"]
    thread = threads.rows(holds["thread"])
    context.writer.insert("gputap_pause", start=start, end=end, is_hold=1, tid=thread)
    longest = format_duration(int((end - start).max()))
    context.writer.note("overhead", f"gputap paused the program for at most {longest} at a time")
