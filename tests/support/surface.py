"""Lists what programs can rely on, a fact a line: flags, JSON keys, loss names and Python names.

An addition only ever adds lines, so a line that disappears is a break.
"""

import argparse
import ast
import dataclasses
import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Mapping, Sequence

import gputap
from gputap.capture.options import RecordOptions
from gputap.cli.main import build_parser
from gputap.losses import KINDS
from support.cli import gputap_json
from support.paths import FIXTURES, ROOT

GOLDEN = ROOT / "tests" / "surface.txt"
TRACE = FIXTURES / "transpose_results.db"
FORMATS = [
    "console",
    "csv",
    "html",
    "json",
    "md",
    "otf2",
    "pftrace",
    "pprof",
    "rocpd",
    "speedscope",
]
ATTRIBUTE = re.compile(r"^ +self\.([a-z]\w*)(?::.*)? = ", re.MULTILINE)
PROTOCOLS = {"__call__", "__enter__", "__exit__", "__iter__", "__len__"}


def read_golden():
    """Each line, and the release that first had it. That is empty until it is released."""
    pairs = (line.partition("  @") for line in GOLDEN.read_text().splitlines())
    return {fact: release for fact, _, release in sorted(pairs)}


def write_golden(facts):
    lines = (f"{fact}  @{facts[fact]}" if facts[fact] else fact for fact in sorted(facts))
    GOLDEN.write_text("\n".join(lines) + "\n")


def current():
    facts = {*flags(), *python_names(), *observed(), *(f"loss {name}" for name in KINDS)}
    for command in commands():
        name = command.replace("-", "_")
        method = getattr(gputap.Trace, name, None) or getattr(gputap, name, None)
        if "--json" in commands()[command]._option_string_actions and inspect.isfunction(method):
            facts.update(json_keys(f"json {command} ", hints(method)["return"]))
    return facts


@functools.cache
def commands():
    (parsers,) = (a.choices for a in build_parser()._actions if isinstance(a.choices, dict))
    return parsers


def flags():
    for command, parser in commands().items():
        yield f"command {command}"
        positionals = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            for flag in action.option_strings or [f"#{positionals.index(action) + 1}"]:
                yield from (f"flag {command} {flag} {fact}" for fact in _accepted(action, parser))


def _accepted(action, parser):
    least = {None: [1], "?": [0, 1], "*": [0, 1, 2], "+": [1, 2], argparse.REMAINDER: [0, 1, 2]}
    for count in least.get(action.nargs, [action.nargs]):
        yield ["takes no value", "takes a value", "takes several values"][count]
    yield from (f"accepts {choice}" for choice in action.choices or ())
    for name in FORMATS if action.dest == "formats" else ():
        try:
            action(parser, argparse.Namespace(formats=None), [name])
            yield f"accepts {name}"
        except gputap.UsageError:
            pass


def observed():
    """What no type describes."""
    trace = gputap.open(TRACE)
    for table in ("kernels", "copies", "regions", "marks", "metrics"):
        yield from (f"python Trace.table({table!r})[{key!r}]" for key in trace.table(table))
    yield from (f"json query .{key}" for key in gputap_json("query", TRACE, "-q", "SELECT 1"))
    yield from (f"json why .gpus[].idle_ns.{cause}" for cause in trace.why().gpus[0].idle_ns)
    yield from (f"json critical-path .by_kind.{kind}" for kind in trace.critical_path().by_kind)


def json_key(field_name):
    """A field cannot be called `class`."""
    return field_name.removesuffix("_")


def json_keys(path, hint, within=()):
    for suffix, part in parts(hint):
        if dataclasses.is_dataclass(part) and part not in within:
            for field in dataclasses.fields(part):
                key, kind = f"{path}{suffix}.{json_key(field.name)}", hints(part)[field.name]
                yield from (f"{key}{fact}" for fact in _scalars(kind))
                yield from json_keys(key, kind, (*within, part))


def _scalars(hint):
    yield ""
    for suffix, part in parts(hint):
        is_literal = typing.get_origin(part) is typing.Literal
        for value in typing.get_args(part) if is_literal else ():
            yield from (f"{suffix} is {type(value).__name__}", f"{suffix} may be {value!r}")
        if part in (int, float, str, bool):
            yield f"{suffix} is {part.__name__}"


def parts(hint, suffix=""):
    """The types inside unions and containers, each with the way to it."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        for argument in arguments:
            yield from parts(argument, suffix)
    elif origin in (list, tuple, Sequence):
        yield from parts(arguments[0], f"{suffix}[]")
    elif origin in (dict, Mapping):
        yield from parts(arguments[1], f"{suffix}{{}}")
    else:
        yield suffix, hint


def public_functions():
    members = [*(getattr(gputap, name) for name in dir(gputap)), *vars(gputap.Trace).values()]
    return [m for m in members if inspect.isfunction(m) and not m.__name__.startswith("_")]


def python_names():
    for name in dir(gputap):
        yield f"python {name}"
        value = getattr(gputap, name)
        if inspect.isfunction(value):
            yield from _function(f"python {name}", value, ())
        elif issubclass(value, Exception):
            yield from (f"python {name} is a {base.__name__}" for base in value.__mro__[1:-2])
        elif not dataclasses.is_dataclass(value):
            yield from _members(f"python {name}", value, ())
    for field in dataclasses.fields(RecordOptions):
        yield f"python record(), attach() option {field.name}"


def _function(path, function, within):
    yield f"{path}()"
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for number, parameter in enumerate(parameters, 1):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{path}() takes {parameter.kind.description} arguments"
            continue
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.kind != parameter.KEYWORD_ONLY:
            yield f"{path}() takes #{number} {parameter.name}"
        if parameter.kind != parameter.POSITIONAL_ONLY:
            yield f"{path}() takes keyword {parameter.name}"
        if default:
            yield f"{path}() defaults to {parameter.name}{default}"
    yield from _value(f"{path}()", hints(function).get("return"), within)


def _value(path, hint, within):
    """By the way to each, since the first release gave the types of results no public names."""
    for suffix, part in parts(hint):
        if dataclasses.is_dataclass(part) and part not in within:
            yield from _members(path + suffix, part, (*within, part))


def _members(path, cls, within):
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        yield f"{path}.{field.name}"
        yield from _value(f"{path}.{field.name}", hints(cls)[field.name], within)
    if not dataclasses.is_dataclass(cls):
        yield from (f"{path}.{name}" for name in ATTRIBUTE.findall(inspect.getsource(cls)))
    for name, member in inspect.getmembers(cls):
        if (
            name == "__init__"
            and inspect.isfunction(member)
            and cls in (gputap.Trace, gputap.range)
        ):
            yield from _function(path, member, within)
        elif name in PROTOCOLS and inspect.isfunction(member):
            yield f"{path}.{name}"
        elif name.startswith("_"):
            continue
        elif inspect.isfunction(member):
            yield from _function(f"{path}.{name}", member, within)
        elif isinstance(member, property | functools.cached_property):
            yield f"{path}.{name}"
            getter = member.fget if isinstance(member, property) else member.func
            yield from _value(f"{path}.{name}", hints(getter).get("return"), within)


@functools.cache
def hints(annotated):
    return typing.get_type_hints(annotated, localns=_typing_imports(annotated.__module__))


@functools.cache
def _typing_imports(module):
    """What a module imports only for the type checker."""
    names = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(ast.unparse(node.body), names)
    return names


if __name__ == "__main__":
    released = {fact: release for fact, release in read_golden().items() if release}
    write_golden(dict.fromkeys(current(), "".join(sys.argv[1:])) | released)
