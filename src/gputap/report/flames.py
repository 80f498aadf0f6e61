"""A flame graph as the tree that d3-flame-graph takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gputap.analysis.flame import GPU, Box
from gputap.model import format_duration
from gputap.symbols.short_names import short_name

_LONGEST_DETAIL = 400
# JSON encoders and the library recurse.
_DEEPEST = 200


@dataclass(frozen=True)
class Flame:
    title: str
    root: dict[str, Any]


def flame(title: str, boxes: Sequence[Box]) -> Flame | None:
    nodes: list[dict[str, Any]] = []
    depths: list[int] = []
    for box in boxes:
        is_kernel, share = box.place == GPU, box.total_ns / boxes[0].total_ns
        name = box.name[:_LONGEST_DETAIL]
        nodes.append(
            {
                "name": short_name(box.name)[:_LONGEST_DETAIL] if is_kernel else name,
                "value": box.total_ns,
                "detail": f"{format_duration(box.total_ns)}, {share:.1%}: {name} {box.place}",
                "isKernel": is_kernel,
                "children": [],
            }
        )
        depths.append(depths[box.parent] + 1 if box.parent >= 0 else 0)
        if 0 < depths[-1] <= _DEEPEST:
            nodes[box.parent]["children"].append(nodes[-1])
    return Flame(title, nodes[0]) if nodes else None
