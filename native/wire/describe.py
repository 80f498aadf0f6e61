"""usage: describe.py OUT.json HEADER...   Describes the records for gputap/spool/layouts.py."""

import json
import re
import sys
from pathlib import Path

HEADER_FIELDS = [("kind", "u2", []), ("size", "u2", []), ("thread", "u4", [])]
STRUCT = re.compile(r"^struct (\w+) \{\n(.*?)^\};", re.MULTILINE | re.DOTALL)
CONSTANT = re.compile(r"constexpr \w+ k(\w+) = (0x[0-9a-f]+|\d+);")
FIELD = re.compile(r"^  (\w+) (\w+)(?:\[(\d+)\])?;", re.MULTILINE)


def constants(source: str) -> dict[str, int]:
    return {name: int(value, 0) for name, value in CONSTANT.findall(source)}


def numpy_type(c_type: str) -> str:
    aliases = {"TextId": "u4", "double": "f8", "float": "f4"}
    if integer := re.fullmatch(r"(u?)int(\d+)_t", c_type):
        return f"{integer[1] or 'i'}{int(integer[2]) // 8}"
    return aliases[c_type]


def fields(record: str, body: str) -> list[tuple[str, str, list[int]]]:
    found, offset = list(HEADER_FIELDS), 8
    for c_type, name, length in FIELD.findall(body)[1:]:
        if c_type == "char":
            found.append((name, f"S{length}", []))
            offset += int(length)
            continue
        code = numpy_type(c_type)
        if offset % int(code[1:]):
            sys.exit(f"{record} has padding before {name}")
        found.append((name, code, [int(length)] if length else []))
        offset += int(code[1:]) * int(length or 1)
    if offset % 8 or len({name for name, _, _ in found}) < len(found):
        sys.exit(f"{record} ends in padding, or has a field named as one of the header's")
    return found


def main(output: str, *headers: str) -> None:
    source = "".join(Path(header).read_text() for header in headers)
    records = {
        name: {"constants": constants(body), "fields": fields(name, body)}
        for name, body in STRUCT.findall(source)
        if "kKind" in body
    }
    if len({record["constants"]["Kind"] for record in records.values()}) < len(records):
        sys.exit("two records have the same kind")
    described = {"records": records, "constants": constants(STRUCT.sub("", source))}
    Path(output).write_text(json.dumps(described))


if __name__ == "__main__":
    main(*sys.argv[1:])
