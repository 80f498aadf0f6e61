"""Who holds some blocks of memory: by line, by module and by phase."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np

from gputap.analysis.attribution import PHASES, attribute
from gputap.analysis.memory.pools import Blocks, Pool, origins_of
from gputap.store.columns import distinct_rows
from gputap.store.reader import ProcessTrace

NO_LINE = "(no Python stack)"


@dataclass(frozen=True)
class Holder:
    """`where` is a line, a module or a phase. A line has the operator that allocated most."""

    where: str
    live_bytes: int
    blocks: int
    gpu: int
    pid: int
    rank: int | None
    operator: str | None = None


class Holders:
    """Each list has its largest first."""

    def __init__(self, process: ProcessTrace, pool: Pool, blocks: Blocks) -> None:
        self._owner = process.agents[pool.gpu].index, process.info.pid, process.info.rank
        attribution = attribute(ProcessTrace(process.tables.unselected()))
        origins, modules = origins_of(process, pool, blocks), attribution.module_tree
        labels = modules.labels(folded=True)
        line_of = cache(lambda stack: str(attribution.line(stack) or ""))
        group, rows = distinct_rows(origins.stack, origins.module, origins.phase, origins.outermost)
        self._sizes = np.bincount(group, blocks.size).astype(np.int64).tolist()
        self._counts = np.bincount(group).tolist()
        operators = (attribution.operators[row[3]] for row in rows)
        self._operators = [operator.name if operator else None for operator in operators]
        each = zip(rows, self._operators, strict=True)
        self.lines = self._summed([line_of(row[0]) or name or NO_LINE for row, name in each], True)
        self.modules = self._summed([labels[row[1]] for row in rows])
        self.phases = self._summed([PHASES[row[2]] for row in rows])

    def _summed(self, keys: list[str | None], with_operator: bool = False) -> list[Holder]:
        sizes, counts = Counter[str](), Counter[str]()
        operators = defaultdict[str, Counter[str | None]](Counter)
        for row in np.argsort(self._sizes)[::-1].tolist():
            if key := keys[row]:
                sizes[key] += self._sizes[row]
                counts[key] += self._counts[row]
                operators[key][self._operators[row] if with_operator else None] += self._sizes[row]
        return [
            Holder(key, size, counts[key], *self._owner, operators[key].most_common(1)[0][0])
            for key, size in sizes.most_common()
        ]
