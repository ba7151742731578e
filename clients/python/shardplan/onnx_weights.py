"""Takes the weights out of an ONNX file without parsing it, as the command line does."""

import math
import mmap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shardplan.errors import BadInputError

Content = bytes | mmap.mmap

# The fields of each message that can lead to a tensor, by their numbers in onnx.proto.
INNER: Mapping[str, Mapping[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
VARINT, FIXED64, LENGTH, FIXED32 = 0, 1, 2, 5
VERSION_TAG, GRAPH_TAG = 1 << 3 | VARINT, 7 << 3 | LENGTH
DIMS, DATA_TYPE, NAME = 1, 2, 8
INDEX_TYPES = (6, 7, 9)  # int32, int64, bool
MOST_INDICES_KEPT, MOST_FLOATS_KEPT = 128, 8
MOST_DIMS, MOST_NESTING, MOST_FIELDS_BEFORE_GRAPH = 12, 64, 64
DAMAGED = "this ONNX file is cut short or damaged"


class Field(NamedTuple):
    number: int
    wire_type: int
    start: int
    payload: int  # where it begins, after the tag and any length
    end: int


def is_onnx(content: Content) -> bool:
    """A binary graph file also starts with its version, but has no field 7."""
    if content[:1] != bytes([VERSION_TAG]):
        return False
    fields = zip(range(MOST_FIELDS_BEFORE_GRAPH), _fields(content, 0, len(content)), strict=False)
    try:
        return any(content[field.end : field.end + 1] == bytes([GRAPH_TAG]) for _, field in fields)
    except BadInputError:
        return False


def without_weights(model: Content) -> bytes:
    """A tensor keeps its data only if it is short enough to be a shape, an axis or a constant."""
    return _stripped(model, 0, len(model), "model", 0)


def _stripped(content: Content, start: int, end: int, message: str, depth: int) -> bytes:
    if depth > MOST_NESTING:
        raise BadInputError(f"it nests past the limit of {MOST_NESTING}")
    if message == "tensor":
        return _stripped_tensor(content, start, end)
    kept = bytearray()
    for field in _fields(content, start, end):
        inner = INNER[message].get(field.number)
        if inner is None or field.wire_type != LENGTH:
            kept += content[field.start : field.end]
        else:
            payload = _stripped(content, field.payload, field.end, inner, depth + 1)
            kept += _encoded(field.number << 3 | LENGTH) + _encoded(len(payload)) + payload
    return bytes(kept)


def _stripped_tensor(content: Content, start: int, end: int) -> bytes:
    description = [f for f in _fields(content, start, end) if f.number in (DIMS, DATA_TYPE, NAME)]
    dims: list[int] = []
    most = MOST_INDICES_KEPT
    for field in description:
        at = field.payload
        while field.number == DIMS and at < field.end and len(dims) <= MOST_DIMS:
            length, at = _varint(content, at, field.end)
            dims.append(length)
        if field.number == DATA_TYPE and _varint(content, at, field.end)[0] not in INDEX_TYPES:
            most = MOST_FLOATS_KEPT
    if math.prod(dims) <= most:
        return content[start:end]
    return b"".join(content[field.start : field.end] for field in description)


def _fields(content: Content, start: int, end: int) -> Iterator[Field]:
    while start < end:
        tag, payload = _varint(content, start, end)
        wire_type = tag & 7
        if wire_type == VARINT:
            after = _varint(content, payload, end)[1]
        elif wire_type == LENGTH:
            length, payload = _varint(content, payload, end)
            after = payload + length
        else:
            after = payload + (8 if wire_type == FIXED64 else 4)
        if tag < 8 or after > end or wire_type not in (VARINT, FIXED64, LENGTH, FIXED32):
            raise BadInputError(DAMAGED)
        yield Field(tag >> 3, wire_type, start, payload, after)
        start = after


def _varint(content: Content, start: int, end: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for at in range(start, min(start + 10, end)):
        value |= (content[at] & 0x7F) << 7 * (at - start)
        if content[at] < 0x80:
            return value, at + 1
    raise BadInputError(DAMAGED)


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encoded(value >> 7)
