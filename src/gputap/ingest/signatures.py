"""Turns a call's arguments into text, by the signature that its back end sent (wire::Call)."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.spool.records import TextTable
from gputap.store.columns import distinct_rows
from gputap.symbols.demangle import demangle

_CONVERSION = re.compile(r"%([dupfs]|e\d+;)")
_WORD = 2**64 - 1


@dataclass(frozen=True)
class Template:
    pattern: str
    conversions: list[Callable[[int], str]]

    def format(self, words: Ints) -> tuple[Ints, list[str]]:
        """Takes a column for each conversion. Gives each row's index into the distinct texts."""
        if not self.conversions:
            return np.zeros(len(words), np.int64), [self.pattern.format()]
        codes, rows = distinct_rows(*words.T)
        columns = (map(c, (row[i] for row in rows)) for i, c in enumerate(self.conversions))
        return codes, list(map(self.pattern.format, *[list(column) for column in columns]))


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    template: Template


@dataclass(frozen=True)
class Signature:
    category: str
    name: str
    result: Template
    parameters: list[Parameter]

    @property
    def words(self) -> int:
        return sum(len(parameter.template.conversions) for parameter in self.parameters)


class Signatures:
    def __init__(self, texts: TextTable) -> None:
        self._texts = texts
        self._parsed: dict[int, Signature] = {}
        self._enums: dict[int, dict[int, str]] = {}

    def __getitem__(self, number: int) -> Signature:
        if number not in self._parsed:
            lines = self._texts[number].splitlines()
            if len(lines) < 3:
                lines = ["UNKNOWN_API", "(name lost)", "%d"]
            rows = (line.split("\t") for line in lines[3:])
            parameters = [Parameter(name, kind, self._template(form)) for name, kind, form in rows]
            result = self._template(lines[2])
            self._parsed[number] = Signature(lines[0], lines[1], result, parameters)
        return self._parsed[number]

    def _template(self, text: str) -> Template:
        pattern = _CONVERSION.sub("{}", text.replace("{", "{{").replace("}", "}}"))
        return Template(pattern, [self._conversion(code) for code in _CONVERSION.findall(text)])

    def _conversion(self, code: str) -> Callable[[int], str]:
        if code[0] == "e":
            names = self._enum(int(code[1:-1]))
            return lambda word: names.get(word) or str(word)
        conversions: dict[str, Callable[[int], str]] = {
            "d": str,
            "u": lambda word: str(word & _WORD),
            "p": lambda word: hex(word & _WORD) if word else "0",
            "f": lambda word: f"{struct.unpack('<d', struct.pack('<q', word))[0]:.9g}",
            "s": lambda word: demangle(self._texts[word]),
        }
        return conversions[code]

    def _enum(self, number: int) -> dict[int, str]:
        if number not in self._enums:
            # Of two names for one value, the first is the usual one.
            pairs = [line.split("\t") for line in reversed(self._texts[number].splitlines())]
            self._enums[number] = {int(value): name for value, name in pairs}
        return self._enums[number]
