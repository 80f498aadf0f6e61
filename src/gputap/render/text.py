"""Text as a terminal shows it: safe, and of a known width."""

import re

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# A number stays on the line of its unit.
_WORD = re.compile(r"\S*\d (?:[num]?s|[KMGT]?i?B)\b\S*|\S+")


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a trace cannot drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def cut(text: str, width: int) -> str:
    """Keeps the start and the end, since long names often differ only in their ends."""
    if width_of(text) <= width:
        return text
    tail = _head(text[::-1], (width - 1) // 3)[::-1]
    return f"{_head(text, width - 1 - width_of(tail))}…{tail}"


def wrap(text: str, width: int) -> list[str]:
    """Breaks between words, and inside a word only if it is longer than a line."""
    if width_of(text) <= width:
        return [text]
    lines = [""]
    for word in _WORD.findall(text):
        joined = f"{lines[-1]} {word}" if lines[-1] else word
        if width_of(joined) <= width:
            lines[-1] = joined
            continue
        if not lines[-1]:
            lines.pop()
        while word:
            lines.append(_head(word, width) or word[0])
            word = word[len(lines[-1]) :]
    return lines


def count_of(count: int, noun: str, plural: str = "") -> str:
    """`1 row`, `1,024 rows`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _head(text: str, width: int) -> str:
    text = text[:width]
    while width_of(text) > width:
        text = text[:-1]
    return text
