"""Prints docs/api.md, from the signatures and docstrings of what `gputap` exports."""

import ast
import dataclasses
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import gputap

INTRODUCTION = """\
<!-- Made by scripts/update-surface. Edit the docstrings, not this page. -->
# API reference

Everything here is a name of the package `gputap`, and nothing else in it is public. The package is
typed. [Using gputap from Python](python.md) has examples.

The fields of a result are also the keys of its command's `--json`. Times are integer nanoseconds,
and what is unknown is `None`, or `null`."""
WIDTH = 96


def definition(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def annotation(node: ast.expr) -> str:
    is_quoted = isinstance(node, ast.Constant) and isinstance(node.value, str)
    text = ast.literal_eval(node) if is_quoted else ast.unparse(node)
    return re.sub(r"\b(results|os)\.", "", text).replace("'", '"')


def signature(name: str, function: Any) -> str:
    node = definition(function)
    node.args.args = [argument for argument in node.args.args if argument.arg != "self"]
    node.args.posonlyargs = [a for a in node.args.posonlyargs if a.arg != "self"]
    actual = inspect.signature(function).parameters
    parameters = []
    for argument in (a for a in ast.walk(node.args) if isinstance(a, ast.arg)):
        parameter = actual[argument.arg]
        parameters.append(parameter.replace(annotation=Verbatim(annotation(argument.annotation))))
    parameters.sort(key=lambda parameter: list(actual).index(parameter.name))
    whole = str(inspect.Signature(parameters)).replace("'", '"')
    returned = "" if function.__name__ == "__init__" else f" -> {annotation(node.returns)}"
    if len(name + whole + returned) > WIDTH:
        pieces = re.split(r", (?=[*/]|\w+: )", whole[1:-1])
        whole = "(\n" + "".join(f"    {piece},\n" for piece in pieces) + ")"
    return f"```text\n{name}{whole}{returned}\n```"


class Verbatim(str):
    def __repr__(self) -> str:
        return str(self)


def own_docstring(thing: Any) -> str:
    return ast.get_docstring(definition(thing)) or ""


def members(cls: type) -> Iterator[str]:
    for name, member in vars(cls).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property):
            kind = annotation(definition(member.fget).returns)
            yield f"```text\n{cls.__name__}.{name}: {kind}\n```"
            yield own_docstring(member.fget)
        elif inspect.isfunction(member):
            yield signature(f"{cls.__name__}.{name}", member)
            yield own_docstring(member)


def field_table(cls: type) -> str:
    rows = []
    for base in reversed(cls.__mro__):
        is_listed_elsewhere = base is not cls and base.__name__ in gputap.__all__
        if not dataclasses.is_dataclass(base) or is_listed_elsewhere:
            continue
        for node, after in itertools.pairwise([*definition(base).body, None]):
            if isinstance(node, ast.AnnAssign) and not ast.unparse(node.target).startswith("_"):
                text = ast.literal_eval(after.value) if isinstance(after, ast.Expr) else ""
                cells = f"`{ast.unparse(node.target)}`", f"`{annotation(node.annotation)}`", text
                rows.append([" ".join(cell.split()).replace("|", "\\|") for cell in cells])
    header = ["Field", "Type", "Meaning"][: 3 if any(row[2] for row in rows) else 2]
    lines = [header, ["---"] * len(header), *(row[: len(header)] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def entry(name: str, thing: Any) -> Iterator[str]:
    yield f"### {name}"
    if inspect.isfunction(thing):
        yield from (signature(name, thing), own_docstring(thing))
        return
    if name in ("Trace", "range"):
        yield signature(name, thing.__init__)
    yield own_docstring(thing)
    if bases := [f"`{b.__name__}`" for b in thing.__bases__ if b.__name__ in gputap.__all__]:
        yield f"Base: {', '.join(bases)}."
    if dataclasses.is_dataclass(thing):
        yield field_table(thing)
    yield from members(thing)


def section(name: str, thing: Any) -> str:
    if name.islower():
        return "Functions"
    if issubclass(thing, Exception):
        return "Errors"
    if issubclass(thing, gputap.Result):
        return "Results"
    return "Parts of results" if dataclasses.is_dataclass(thing) else "Classes"


def main() -> None:
    parts = [INTRODUCTION]
    for title in ("Functions", "Classes", "Errors", "Results", "Parts of results"):
        parts.append(f"## {title}")
        for name in gputap.__all__:
            if section(name, thing := getattr(gputap, name)) == title:
                parts += entry(name, thing)
    print("\n\n".join(filter(None, parts)))


if __name__ == "__main__":
    main()
