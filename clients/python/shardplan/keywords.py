"""Reads keywords as the command line reads flags: words in any case, and sizes as text."""

import difflib
import functools
import inspect
import math
import re
from collections.abc import Callable, Collection, Mapping
from types import NoneType
from typing import Any, ParamSpec, TypeVar, get_args

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from shardplan.errors import BadInputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

Size = int | str  # bytes, or text such as "70GiB"

_LEAST_LIKENESS = 0.6
_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32", "fp64": "float64"}
_SIZE = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *(?:([kmgt])(?:ib|i|b)|b)?")


def suggestion(wrong: str, known: Collection[str]) -> str:
    """The nearest word, and of equals the first; or all of them, if none is near."""
    likeness = {word: difflib.SequenceMatcher(None, wrong.lower(), word).ratio() for word in known}
    nearest = max(known, key=likeness.__getitem__, default="")
    if nearest and likeness[nearest] >= _LEAST_LIKENESS:
        return f"did you mean {nearest!r}?"
    return f"choose from {', '.join(known)}"


def choice(keyword: str, word: str, choices: Mapping[str, Result]) -> Result:
    typed = str(word).lower()
    if typed not in choices:
        raise BadInputError(f"{keyword} is {word!r}; {suggestion(typed, choices)}")
    return choices[typed]


def enum_value(enum: EnumTypeWrapper, keyword: str, word: str | None) -> str | None:
    """The name of the value that `word` spells: "all-gather" is STEP_KIND_ALL_GATHER."""
    unspecified, *names = enum.keys()
    prefix = unspecified.removesuffix("UNSPECIFIED")
    words = {name.removeprefix(prefix).lower().replace("_", "-"): name for name in names}
    return None if word is None else choice(keyword, word, words)


def dtype_for(precision: str) -> str:
    """PyTorch's name of a precision, from that or the short one: "bf16" is "bfloat16"."""
    return choice("precision", precision, _DTYPES | {name: name for name in _DTYPES.values()})


def size_in_bytes(keyword: str, size: Size | None) -> int | None:
    """GB means GiB, as on a device's data sheet."""
    if size is None or isinstance(size, int):
        return size
    if parts := _SIZE.fullmatch(str(size).strip().lower()):
        power = "kmgt".index(parts[2]) + 1 if parts[2] else 0
        if (amount := float(parts[1]) * (1 << 10 * power)) < 1 << 63:
            return math.floor(amount + 0.5)
    raise BadInputError(f"{keyword} is {size!r}; give bytes, or a size such as '70GiB'")


def check_keywords(function: Callable[..., object], given: Mapping[str, object]) -> None:
    """Raises TypeError for a keyword that `function` lacks, and for a number that is none."""
    known = keyword_types(function)
    for keyword, value in given.items():
        if keyword not in known:
            name = function.__qualname__.removesuffix(".__init__")
            raise TypeError(f"{name}() has no keyword {keyword!r}; {suggestion(keyword, known)}")
        types = set(get_args(known[keyword]) or [known[keyword]]) - {NoneType}
        if value is not None and types == {int} and not hasattr(value, "__index__"):
            raise TypeError(f"{keyword} takes a whole number, not {value!r}")
        if value is not None and types == {float} and not hasattr(value, "__float__"):
            raise TypeError(f"{keyword} takes a number, not {value!r}")


def with_checked_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        check_keywords(function, kwargs)
        return function(*args, **kwargs)

    return checked


def with_checked_methods(cls: type[Result]) -> type[Result]:
    """Checks the keywords of a class's constructor and public methods."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, with_checked_keywords(method))
    return cls


@functools.cache
def keyword_types(function: Callable[..., object]) -> dict[str, Any]:
    """With those that `**options: Unpack[...]` stands for."""
    types = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_KEYWORD:
            types.update(get_args(parameter.annotation)[0].__annotations__)
        elif parameter.kind != parameter.VAR_POSITIONAL and name != "self":
            types[name] = parameter.annotation
    return types
