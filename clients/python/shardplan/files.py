"""Plans, placements and graphs as the JSON files that the command line writes and reads."""

import json
import os
import uuid
from pathlib import Path
from typing import TypeVar

from google.protobuf import json_format

from shardplan.errors import BadInputError
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.place_pb2 import PlaceResponse
from shardplan.v1.plan_pb2 import Plan

AnyPath = str | os.PathLike[str]
Stored = TypeVar("Stored", Plan, PlaceResponse)

FORMAT_VERSION = 1


def save_plan(plan: Plan, path: AnyPath) -> None:
    """As `shardplan plan -o` saves it."""
    saved = Plan()
    saved.CopyFrom(plan)
    saved.ClearField("problem")
    write_message(saved, path)


def load_plan(path: AnyPath) -> Plan:
    """Only reads it; `Client.verify` says whether it is valid."""
    return _read_message(path, Plan(), "plan", key="stages")


def save_placement(placement: PlaceResponse, path: AnyPath) -> None:
    """As `shardplan place -o` saves it."""
    write_message(placement, path)


def load_placement(path: AnyPath) -> PlaceResponse:
    """Its `tables` may go back to `Client.place` as `given`."""
    return _read_message(path, PlaceResponse(), "placement", key="tables")


def write_message(message: Plan | PlaceResponse | Graph, path: AnyPath) -> None:
    text = json_format.MessageToJson(message, preserving_proto_field_name=True)
    write_file(path, f"{text}\n".encode())


def write_file(path: AnyPath, content: bytes) -> None:
    """Whole or not at all, unless the path is a pipe or a device."""
    if Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(content)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".shardplan-{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _read_message(path: AnyPath, message: Stored, what: str, key: str) -> Stored:
    """`key` is one that only such a file has. Keys of a later release are skipped."""
    try:
        document = json.loads(Path(path).read_bytes())  # as bytes, in any Unicode encoding
        fields = document if isinstance(document, dict) else {}
        version = fields.get("format_version", fields.get("formatVersion"))
        if version is not None and int(version) > FORMAT_VERSION:
            raise BadInputError(
                f"format_version {version} needs a newer shardplan; "
                f"this one reads version {FORMAT_VERSION}"
            )
        if version is None or key not in fields:
            raise BadInputError(f"this is not a saved {what}")
        return json_format.ParseDict(fields, message, ignore_unknown_fields=True)
    except (ValueError, TypeError, json_format.ParseError) as error:
        raise BadInputError(f"{os.fspath(path)}: {error}") from None
