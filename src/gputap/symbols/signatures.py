"""Takes a demangled C++ function apart, as any of the usual demanglers spell it."""

import re
from dataclasses import dataclass

_NOISE = re.compile(
    r"\(anonymous namespace\)::|<unnamed>::|->| \[clone [^\]]*\]"
    r"|\([\w: ]+\)(?=-?\d)"  # the cast of a constant
)
_QUALIFIED_NAME = re.compile(r"(?:[A-Za-z_]\w*::)*[A-Za-z_]\w*")


@dataclass(frozen=True)
class Signature:
    scopes: list[str]
    name: str
    template_arguments: str


def parse_signature(text: str) -> Signature | None:
    """None if it does not look like one. A name that a tool has cut short will do."""
    is_void = text.startswith("void ")
    text = _NOISE.sub("", text)
    if not is_void and not _ends_with_parameters(text):
        return None
    outside, arguments, depth = "", "", 0
    for piece in re.split(r"([<(>)])", text):
        if piece == "(" and depth == 0:
            break
        depth += piece in ("<", "(")
        if depth:
            arguments += piece
        elif piece:
            # What was read so far belonged to the return type, or to a class.
            outside, arguments = outside + piece, ""
        depth -= piece in (">", ")")
    *returned, name = outside.split() or [""]
    is_prose = bool(returned) and not is_void and "::" not in outside
    if is_prose or not _QUALIFIED_NAME.fullmatch(name):
        return None
    *scopes, name = name.split("::")
    return Signature(scopes, name, arguments[1:].removesuffix(">").strip())


def _ends_with_parameters(text: str) -> bool:
    """They follow the name at once. After a space they are a remark, as a Python frame's line."""
    if not text.endswith(")"):
        return False
    depth = 0
    for place in reversed(range(len(text))):
        depth += (text[place] == ")") - (text[place] == "(")
        if depth == 0:
            return not text[:place].endswith(" ")
    return False
