"""A request for an explanation, from keywords that mirror the command line's flags."""

from pathlib import Path
from typing import TypedDict, Unpack

from shardplan.errors import BadInputError
from shardplan.files import AnyPath
from shardplan.keywords import Size, size_in_bytes, with_checked_keywords
from shardplan.plan_request import PinOptions, cluster_source, pins_message, read_file
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.explain_pb2 import ExplainRequest
from shardplan.v1.job_pb2 import Pins
from shardplan.v1.plan_pb2 import Plan


class ExplainOptions(TypedDict, total=False):
    """None is the same as leaving a keyword out."""

    html: AnyPath | None
    trace: AnyPath | None
    timeline: bool | None
    detail: str | None
    why_not: PinOptions | None
    runners_up: bool | None
    threads: int | None
    cluster: AnyPath | Cluster | None
    inter_node_gbps: float | None
    memory_limit: Size | None


def explain_request(plan: Plan | AnyPath, **options: Unpack[ExplainOptions]) -> ExplainRequest:
    _check_paths(plan, options)
    if options.get("detail") == "":
        raise BadInputError("detail takes the name of an operator or a parameter")
    pins = options.get("why_not")
    return ExplainRequest(
        plan=plan if isinstance(plan, Plan) else None,
        file=None if isinstance(plan, Plan) else read_file(plan),
        cluster=cluster_source(options.get("cluster"), options.get("inter_node_gbps")),
        memory_limit_bytes=size_in_bytes("memory_limit", options.get("memory_limit")),
        detail=options.get("detail"),
        why_not=None if pins is None else why_not(**pins),
        with_runners_up=options.get("runners_up"),
        with_timeline=options.get("timeline"),
        with_html=options.get("html") is not None,
        with_trace=options.get("trace") is not None,
        threads=options.get("threads"),
    )


@with_checked_keywords
def why_not(**pins: Unpack[PinOptions]) -> Pins:
    return pins_message(pins)


def _check_paths(plan: Plan | AnyPath, options: ExplainOptions) -> None:
    """No output may take the place of an input or of the other output."""
    paths = {
        "plan": plan,
        "cluster": options.get("cluster"),
        "html": options.get("html"),
        "trace": options.get("trace"),
    }
    taken: dict[Path, str] = {}
    for keyword, path in paths.items():
        if path is None or isinstance(path, Plan | Cluster):
            continue
        other = taken.setdefault(Path(path).resolve(), keyword)
        if other != keyword:
            raise BadInputError(f"{keyword} and {other} cannot both be {path}")
