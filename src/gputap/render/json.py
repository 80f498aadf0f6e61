"""The one JSON encoder."""

import json
import re

import msgspec


def encode(answer: object) -> str:
    """Dataclasses, dicts and lists as indented JSON. It is ASCII, so it is safe in any terminal.

    The standard library takes a minute for a million dataclasses.
    """
    text = msgspec.json.format(msgspec.json.encode(answer)).decode()
    if text.isascii():
        return text
    return re.sub(r"[^\0-~]+", lambda wide: json.dumps(wide[0])[1:-1], text)
