"""Walks a JSON document of any size, and hands its long arrays to msgspec a piece at a time."""

import functools
import re
from collections.abc import Iterator
from typing import Any, Protocol, TypeVar, cast

import msgspec
import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers import limits
from gputap.importers.files import UnreadableError
from gputap.model import format_size

T = TypeVar("T")

PIECE_BYTES = 2 << 20
_FIRST_LOOK_BYTES = 512
_SPACE = re.compile(rb"(?:[ \t\r\n]|\xef\xbb\xbf)*+")
_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^\s,:\]}"]++(?=[\s,:\]}"])', re.DOTALL)
_STRING_OR_NOT_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|-?(?:nan|inf(?:inity)?)', re.I | re.S)
_BAD_BYTE = re.compile("[\udc80-\udcff]")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class JsonStream:
    """A cursor. Each method consumes the value that it stands at."""

    def __init__(self, file: Readable) -> None:
        self._file = file
        self._buffer = b""
        self._at = 0
        self._dropped = 0

    def keys(self) -> Iterator[str]:
        """The keys of an object. The caller consumes each one's value."""
        for _ in self._entries(b"{", b"}"):
            key = self.value(str)
            self._expect(b":")
            yield key

    def elements(self) -> Iterator[None]:
        """Stops at each element of an array, for the caller to consume."""
        return self._entries(b"[", b"]")

    def value(self, kind: type[T]) -> T:
        start = self._dropped + self._at
        try:
            return decode(self._raw(), kind)
        except msgspec.DecodeError as error:
            raise UnreadableError(f"unexpected JSON after byte {start:,}: {error}") from error

    def skip(self, depth: int = 0) -> None:
        _check_depth(depth)
        if self.peek() == b"[":
            for _ in self.pieces():
                pass
        elif self.peek() == b"{":
            for _ in self.keys():
                self.skip(depth + 1)
        else:
            self.value(msgspec.Raw)

    def pieces(self) -> Iterator[bytes]:
        """An array, as shorter arrays."""
        self._expect(b"[")
        size = _FIRST_LOOK_BYTES
        while True:
            text = self._look(size)
            places, depths = _nesting(text)
            if len(ends := places[depths < 0]):
                if text[ends[0]] != ord("]"):
                    raise self._malformed("]", int(ends[0]))
                yield b"[" + self._take(int(ends[0]) + 1)
                return
            if len(ends := places[depths == 0]):
                yield b"[%b]" % self._take(int(ends[-1]) + 1)
                if self._expect(b",", b"]") == b"]":
                    return
                size = PIECE_BYTES
            else:
                size = self._widen(size, text)

    def peek(self) -> bytes:
        """The next byte that is not a space; empty at the end of the file."""
        skipped = 0
        while self._look(1):
            start = self._at
            self._at = _SPACE.match(self._buffer, start).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer):
                break
            skipped += self._at - start
            _check_size(skipped)
        return self._look(1)

    def upcoming(self, size: int) -> bytes:
        """Consumes nothing."""
        return self._look(size)

    def finish(self) -> None:
        """Reading to the end also makes gzip compare its checksum."""
        if self.peek():
            raise self._malformed("the end of the file")

    def _entries(self, opener: bytes, closer: bytes) -> Iterator[None]:
        self._expect(opener)
        if self.peek() == closer:
            self._take(1)
            return
        yield
        while self._expect(b",", closer) == b",":
            yield

    def _raw(self) -> bytes:
        first = self.peek()
        if first in (b",", b":", b"]", b"}"):
            raise self._malformed("a value")
        size = _FIRST_LOOK_BYTES
        while True:
            text = self._look(size)
            if first in (b"{", b"["):
                places, depths = _nesting(text)
                if len(ends := places[depths == 0]):
                    return self._take(int(ends[0]) + 1)
            elif match := _SCALAR.match(text):
                return self._take(match.end())
            size = self._widen(size, text)

    def _expect(self, *choices: bytes) -> bytes:
        if self.peek() not in choices:
            raise self._malformed(" or ".join(choice.decode() for choice in choices))
        return self._take(1)

    def _look(self, size: int) -> bytes:
        if (missing := self._at + size - len(self._buffer)) > 0:
            self._buffer = self._buffer[self._at :] + self._file.read(max(missing, 1 << 16))
            self._dropped += self._at
            self._at = 0
        return self._buffer[self._at : self._at + size]

    def _take(self, size: int) -> bytes:
        self._at += size
        return self._buffer[self._at - size : self._at]

    def _widen(self, size: int, seen: bytes) -> int:
        if len(seen) < size:
            raise self._cut_short()
        _check_size(size)
        return min(size * 8, limits.MAX_ITEM_BYTES)

    def _cut_short(self) -> UnreadableError:
        size = self._dropped + len(self._buffer)
        return UnreadableError(f"its JSON is truncated: it ends at byte {size:,}")

    def _malformed(self, expected: str, ahead: int = 0) -> UnreadableError:
        if not self.peek():
            return self._cut_short()
        place = self._dropped + self._at + ahead
        return UnreadableError(f"its JSON is damaged: expected {expected} at byte {place:,}")


def decode(text: bytes, kind: type[T]) -> T:
    if not text.isascii():
        # Names hold whatever bytes a program gave them. They stay visible, as escapes.
        loose = text.decode("utf-8", "surrogateescape")
        text = _BAD_BYTE.sub(lambda bad: f"\\\\x{ord(bad[0]) & 0xFF:02x}", loose).encode()
    decoder: msgspec.json.Decoder[T] = _decoder(cast(Any, kind))
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # Kineto prints rates that are not finite, and control characters in names, as they are.
        return decoder.decode(_STRING_OR_NOT_FINITE.sub(_as_strict_json, text))


def _as_strict_json(match: re.Match[bytes]) -> bytes:
    if not match[0].startswith(b'"'):
        return b"null"
    return re.sub(rb"[\x00-\x1f]", lambda control: b"\\u%04x" % control[0][0], match[0])


def decode_each(piece: bytes, kind: type[T]) -> tuple[list[T], list[str]]:
    """The elements of an array that are of `kind`, and what is wrong with each of the others."""
    try:
        try:
            return decode(piece, list[kind]), []  # type: ignore[valid-type]
        except msgspec.ValidationError:
            elements = decode(piece, list[msgspec.Raw])
        good, faults = [], []
        for element in elements:
            try:
                good.append(decode(bytes(element), kind))
            except msgspec.ValidationError as error:
                faults.append(str(error))
    except msgspec.DecodeError as error:
        raise UnreadableError(f"its JSON is damaged{_excerpt(piece, error)}") from error
    return good, faults


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind)


def _excerpt(piece: bytes, error: msgspec.DecodeError) -> str:
    place = re.search(r"\(byte (\d+)\)", str(error))
    if not place:
        return f": {error}"
    near = piece[max(int(place[1]) - 40, 0) : int(place[1]) + 20]
    return f" near {near.decode('ascii', 'replace')!r}"


def _check_size(size: int) -> None:
    if size >= limits.MAX_ITEM_BYTES:
        limit = format_size(limits.MAX_ITEM_BYTES)
        raise UnreadableError(f"one JSON value in it is over the limit of {limit}, or never closed")


def _check_depth(depth: int) -> None:
    if depth > limits.MAX_NESTING:
        raise UnreadableError(f"its JSON nests deeper than the limit of {limits.MAX_NESTING}")


def _nesting(text: bytes) -> tuple[Ints, Ints]:
    """Where the brackets outside strings are, and the depth after each."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    codes = np.frombuffer(text, np.uint8)
    folded = codes | 0x20  # [ and ] become { and }
    places = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    quotes_before = np.searchsorted(np.flatnonzero(codes == ord('"')), places)
    places = places[quotes_before % 2 == 0]
    depths = np.cumsum(np.where(folded[places] == ord("{"), 1, -1))
    _check_depth(depths.max(initial=0))
    return places, depths
