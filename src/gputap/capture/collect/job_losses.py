"""The losses of a recording that belong to no recorded process, such as a missed descendant."""

import logging

from gputap.model import Loss

logger = logging.getLogger(__name__)

_MOST_DETAILS = 3


class JobLosses:
    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._details: dict[str, list[str]] = {}

    def add(self, name: str, detail: str, count: int) -> None:
        logger.info("lost %d %s: %s", count, name, detail)
        self._counts[name] = self._counts.get(name, 0) + count
        details = self._details.setdefault(name, [])
        if detail not in details and len(details) < _MOST_DETAILS:
            details.append(detail)

    def totals(self) -> list[Loss]:
        """One for each name, with its first few causes."""
        return [Loss(name, n, ". ".join(self._details[name])) for name, n in self._counts.items()]
