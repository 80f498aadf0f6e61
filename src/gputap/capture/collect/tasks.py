"""Follows a process's threads through /proc, for those that record nothing themselves."""

from collections.abc import Callable

from gputap.capture import proc
from gputap.capture.collect.python_names import PythonNames
from gputap.spool.folder import Task


class TaskWatcher:
    def __init__(self, pid: int, is_attached: bool, pthread_of: Callable[[int], int]) -> None:
        self._pid = pid
        self._pthread_of = pthread_of
        self._python_names = PythonNames(pid)
        self._are_older = is_attached
        self._is_nested = proc.own_id(pid, pid) != pid
        self.live: dict[tuple[int, int], Task] = {}

    def poll(self) -> list[Task]:
        """Returns those that have ended since the last poll."""
        time, seen, python_names = proc.now(), {}, self._python_names.read()
        for tid in proc.thread_ids(self._pid):
            stat = proc.Stat.read(self._pid, tid)
            if stat is None or stat.state in "ZX":
                continue
            cpu_ns = _exact_cpu_ns(self._pid, tid) or stat.cpu_ns
            task = self.live.pop((tid, stat.start_ns), None) or Task(
                tid=proc.own_id(self._pid, tid) if self._is_nested else tid,
                name=stat.name,
                start_ns=stat.start_ns,
                first_seen_ns=time,
                last_seen_ns=time,
                cpu_before_ns=cpu_ns if self._are_older else 0,
                cpu_ns=cpu_ns,
                pthread=self._pthread_of(tid),
            )
            task.name, task.cpu_ns, task.last_seen_ns = stat.name, cpu_ns, proc.now()
            task.python_name = python_names.get(task.tid, task.python_name)
            seen[tid, stat.start_ns] = task
        if not seen:
            return []
        ended, self.live, self._are_older = list(self.live.values()), seen, False
        for task in ended:
            task.has_ended = True
        return ended


def _exact_cpu_ns(pid: int, tid: int) -> int:
    """Zero on a kernel that counts only ticks, in which our own threads would seem free."""
    return int(proc.read(pid, f"task/{tid}/schedstat").partition(b" ")[0] or 0)
