"""Writes tests/compatibility/api.txt: every public name, with what its users rely on.

A line holds what must stay as it is, so whatever may be added later is a line of its own.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)
from help_pages import commands, help_page

from shardplan.v1 import service_pb2

ROOT = Path(__file__).parents[1]
LIST = ROOT / "tests/compatibility/api.txt"
HEADING = "# The public names. No line ever changes or goes: see docs/compatibility.md.\n"
PYTHON_MODULES = ("shardplan", "shardplan.torch", "shardplan.jax", "shardplan.torchrec")


def api_lines() -> list[str]:
    return [*proto_lines(), *command_lines(), *python_lines()]


def proto_lines() -> Iterator[str]:
    files = [service_pb2.DESCRIPTOR]
    for file in files:
        files.extend(each for each in file.dependencies if each not in files)
    for file in sorted(files, key=lambda each: each.name):
        yield from _proto_file_lines(FileDescriptorProto.FromString(file.serialized_pb))


def _proto_file_lines(file: FileDescriptorProto) -> Iterator[str]:
    for service in file.service:
        for call in service.method:
            answer = "stream " * call.server_streaming + _short(call.output_type)
            name = f"{file.package}.{service.name}.{call.name}"
            yield f"rpc {name}({_short(call.input_type)}) {answer}"
    # Its file is part of a type's name in Python, and in an import of another proto.
    for message in file.message_type:
        yield f"message {message.name} in {file.name}"
        yield from _message_lines(message.name, message)
    for enum in file.enum_type:
        yield f"enum {enum.name} in {file.name}"
        yield from _value_lines(enum.name, enum)


def _message_lines(name: str, message: DescriptorProto) -> Iterator[str]:
    for field in message.field:
        kind = _short(field.type_name) or FieldDescriptorProto.Type.Name(field.type)[5:].lower()
        if field.label == field.LABEL_REPEATED:
            kind = f"repeated {kind}"
        elif field.proto3_optional:
            kind = f"optional {kind}"
        elif field.HasField("oneof_index"):
            kind += f" in oneof {message.oneof_decl[field.oneof_index].name}"
        yield f"  {name}.{field.name} = {field.number}: {kind}"
    for nested in message.nested_type:
        yield from _message_lines(f"{name}.{nested.name}", nested)
    for enum in message.enum_type:
        yield from _value_lines(f"{name}.{enum.name}", enum)


def _value_lines(name: str, enum: EnumDescriptorProto) -> Iterator[str]:
    return (f"  {name}.{value.name} = {value.number}" for value in enum.value)


def _short(type_name: str) -> str:
    return type_name.removeprefix(".shardplan.v1.")


def command_lines() -> Iterator[str]:
    statuses = re.findall(r"Exit status: ([^.]*)\.", help_page("shardplan"))[0]
    yield from (f"exit status {' '.join(each.split())}" for each in statuses.split(","))
    for command in commands():
        required = [flag.name for flag in command.flags if flag.is_required]
        yield " ".join(["command", *command.words, *command.arguments, *required])
        for flag in command.flags:
            value = " VALUE" if flag.kind else ""
            yield from (f"  {command} {name}{value}" for name in flag.names)
            yield from (f"  {command} {flag.name} {word}" for word in flag.words)
            if flag.variable:
                yield f"  {command} {flag.name} ${flag.variable}"


def python_lines() -> Iterator[str]:
    """From the source, so that no framework need be installed."""
    for module in PYTHON_MODULES:
        [names] = (
            node.value
            for node in _source(module).body
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        )
        for name in ast.literal_eval(names):
            definition = _definition(module, name)
            if isinstance(definition, ast.ClassDef):
                yield from _class_lines(f"{module}.{name}", definition)
            else:
                yield from _function_lines(f"{module}.{name}", definition)


def _source(module: str) -> ast.Module:
    path = ROOT.joinpath("clients/python", *module.split("."))
    return ast.parse(
        (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
    )


def _definition(module: str, name: str) -> ast.FunctionDef | ast.ClassDef:
    for node in _source(module).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and any(each.name == name for each in node.names):
            return _definition(node.module or "", name)
    raise LookupError(f"{module} has no function or class {name}")


def _class_lines(name: str, definition: ast.ClassDef) -> Iterator[str]:
    yield f"class {name}({', '.join(map(ast.unparse, definition.bases))})"
    is_dataclass = any("dataclass" in ast.unparse(each) for each in definition.decorator_list)
    for place, attribute in enumerate(_attributes(definition), 1):
        yield f"  {name}.{attribute}" + f", argument {place}" * is_dataclass
    for node in definition.body:
        if not isinstance(node, ast.FunctionDef):
            continue
        if "property" in map(ast.unparse, node.decorator_list):
            yield from [f"  {name}.{node.name}"] * _is_public(node.name)
        elif _is_public(node.name) or (node.name == "__init__" and name == "shardplan.Client"):
            # The other classes with a constructor of their own are only ever returned.
            yield from _function_lines(f"{name}.{node.name}", node)


def _attributes(definition: ast.ClassDef) -> Iterable[str]:
    """Those that it declares, and those that its methods set."""
    names = [
        ast.unparse(node.target) for node in definition.body if isinstance(node, ast.AnnAssign)
    ]
    names += [
        node.attr
        for node in ast.walk(definition)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    ]
    return filter(_is_public, dict.fromkeys(names))


def _function_lines(name: str, definition: ast.FunctionDef) -> Iterator[str]:
    """One with all that a caller must give, and one for each parameter that has a default."""
    given = definition.args
    positional = [each.arg for each in given.args if each.arg not in ("self", "cls")]
    required = positional[: len(positional) - len(given.defaults)]
    keywords = list(zip(given.kwonlyargs, given.kw_defaults, strict=True))
    more = [f"*{given.vararg.arg}"] if given.vararg else []
    more += [f"{each.arg}=" for each, default in keywords if default is None]
    yield f"def {name}({', '.join(required + more)})"
    for place, default in enumerate(given.defaults, len(required)):
        yield f"  {name}({'_, ' * place}{positional[place]}={ast.unparse(default)})"
    for each, value in keywords:
        if value is not None:
            yield f"  {name}(*, {each.arg}={ast.unparse(value)})"
    if given.kwarg and given.kwarg.annotation:
        yield f"  {name}(**{ast.unparse(given.kwarg.annotation)})"


def _is_public(name: str) -> bool:
    return not name.startswith("_") or name in ("__enter__", "__exit__")


if __name__ == "__main__":
    LIST.write_text(HEADING + "".join(f"{line}\n" for line in api_lines()))
