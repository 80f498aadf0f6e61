"""The one JSON encoder."""

import json
import re

import msgspec


def encode(answer: object) -> str:
    """Dataclasses, dicts and lists as indented JSON. It is ASCII, so it is safe in any terminal.

    The standard library takes a minute for a million dataclasses.
    """
    try:
        text = msgspec.json.format(msgspec.json.encode(answer)).decode()
    except UnicodeEncodeError:
        # A path that is not UTF-8 holds lone surrogates, which msgspec refuses.
        return json.dumps(msgspec.to_builtins(answer), indent=2)
    if text.isascii():
        return text
    return re.sub(r"[^\0-~]+", lambda wide: json.dumps(wide[0])[1:-1], text)
