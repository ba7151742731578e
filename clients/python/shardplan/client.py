"""A method for each call of the planner."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal, Self, TypeVar, Unpack

from google.protobuf.message import Message

from shardplan.connection import Connection, Tls
from shardplan.errors import BadInputError, ShardplanError
from shardplan.explain_request import ExplainOptions, explain_request
from shardplan.files import AnyPath, write_file
from shardplan.keywords import Size, enum_value, size_in_bytes, with_checked_methods
from shardplan.place_request import PlaceOptions, place_request
from shardplan.plan_request import (
    PlanOptions,
    Target,
    cluster_source,
    plan_request,
    read_file,
)
from shardplan.size_request import SizeOptions, size_request
from shardplan.solution import Solution
from shardplan.v1 import job_pb2, solve_pb2
from shardplan.v1.allocate_pb2 import AllocateRequest, AllocateResponse, Buffer, BufferProblem
from shardplan.v1.calibrate_pb2 import (
    CalibrateRequest,
    CalibrateResponse,
    CollectiveTiming,
    KernelTiming,
    RunHints,
)
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.diff_pb2 import DiffRequest, DiffResponse
from shardplan.v1.explain_pb2 import Explanation
from shardplan.v1.export_pb2 import ExportRequest, ExportResponse
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.groups_pb2 import (
    BatchGroupsRequest,
    BatchGroupsResponse,
    GroupsRequest,
    GroupsResponse,
)
from shardplan.v1.operator_pb2 import OperatorRequest, OperatorResponse
from shardplan.v1.partition_pb2 import (
    EdgeDirection,
    EdgeFormat,
    EdgeList,
    PartitionRequest,
    PartitionResponse,
)
from shardplan.v1.place_pb2 import EmbeddingTable, PlaceResponse
from shardplan.v1.plan_pb2 import Plan
from shardplan.v1.planning_pb2 import PlanRequest, PlanUpdate, Progress
from shardplan.v1.rank_view_pb2 import RankView, ViewPlanRequest
from shardplan.v1.reprice_pb2 import RepriceRequest
from shardplan.v1.reshard_pb2 import ReshardRequest, ReshardResponse
from shardplan.v1.size_pb2 import SizeResponse
from shardplan.v1.solve_pb2 import Problem, SolveRequest, SolveUpdate
from shardplan.v1.verify_pb2 import VerifyRequest, VerifyResponse

Response = TypeVar("Response", bound=Message)
Update = TypeVar("Update", PlanUpdate, SolveUpdate)

SERVICE = "/shardplan.v1.Planner/"


@with_checked_methods
class Client:
    """A connection to a planner. It is safe to share between threads.

    `server` is HOST:PORT or unix:PATH, and by default SHARDPLAN_SERVER. With neither, the client
    starts a server of its own. Each call waits up to `wait` seconds for a server that is starting,
    restarting or busy, and gives up after `timeout` seconds in all. `tls` is by default read from
    the environment.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        wait: float = 60,
        timeout: float | None = None,
        tls: Tls | None = None,
    ) -> None:
        self._connection = Connection(server, tls, wait, timeout)
        self.address = self._connection.address

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def plan(
        self,
        model: AnyPath | Graph,
        cluster: AnyPath | Cluster,
        *,
        on_progress: Callable[[Progress], None] | None = None,
        **options: Unpack[PlanOptions],
    ) -> Plan:
        """The fastest plan found that fits in memory and keeps the pins."""
        request = plan_request(model, cluster, **options)
        if on_progress is None:
            return self._call("Plan", request, Plan)
        return self._plan_with_progress(request, on_progress)

    def view_plan(
        self,
        model: AnyPath | Graph,
        cluster: AnyPath | Cluster,
        *,
        rank: int,
        with_programs: bool = False,
        **options: Unpack[PlanOptions],
    ) -> RankView:
        """One rank's part of that plan: its groups, neighbours and parameters."""
        request = ViewPlanRequest(
            plan_request=plan_request(model, cluster, **options),
            rank=rank,
            with_programs=with_programs,
        )
        return self._call("ViewPlan", request, RankView)

    def estimate(
        self, model: AnyPath | Graph, cluster: AnyPath | Cluster, **options: Unpack[PlanOptions]
    ) -> Plan:
        """The classic layout with the pinned degrees, whether or not it fits."""
        return self._call("Estimate", plan_request(model, cluster, **options), Plan)

    def explain(self, plan: Plan | AnyPath, **options: Unpack[ExplainOptions]) -> Explanation:
        """Where the predicted time and memory of a plan or a saved one go, and why.

        A page and a trace are also written to `html` and `trace`, if those are given.
        """
        response = self._call("Explain", explain_request(plan, **options), Explanation)
        if (html := options.get("html")) is not None:
            write_file(html, response.html.encode())
        if (trace := options.get("trace")) is not None:
            write_file(trace, response.trace.encode())
        return response

    def diff(self, first: Plan | AnyPath, second: Plan | AnyPath) -> DiffResponse:
        """How two plans, or saved ones, differ."""
        request = DiffRequest(
            first_plan=first if isinstance(first, Plan) else None,
            first_file=None if isinstance(first, Plan) else read_file(first),
            second_plan=second if isinstance(second, Plan) else None,
            second_file=None if isinstance(second, Plan) else read_file(second),
        )
        return self._call("Diff", request, DiffResponse)

    def reprice(
        self,
        plan: Plan | AnyPath,
        cluster: AnyPath | Cluster | None = None,
        *,
        inter_node_gbps: float | None = None,
        memory_limit: Size | None = None,
    ) -> Plan:
        """The same plan on another cluster of as many devices, whether or not it fits there."""
        request = RepriceRequest(
            plan=plan if isinstance(plan, Plan) else None,
            file=None if isinstance(plan, Plan) else read_file(plan),
            cluster=cluster_source(cluster, inter_node_gbps),
            memory_limit_bytes=size_in_bytes("memory_limit", memory_limit),
        )
        return self._call("Reprice", request, Plan)

    def size(self, model: AnyPath | Graph, **options: Unpack[SizeOptions]) -> SizeResponse:
        """The fewest nodes of `device` on which the model fits, and its throughput on more."""
        return self._call("Size", size_request(model, **options), SizeResponse)

    def verify(self, plan: Plan | AnyPath, *, seed: int = 0) -> VerifyResponse:
        """Validates and simulates a plan or a saved one. Faults are in the answer, not raised."""
        if isinstance(plan, Plan):
            request = VerifyRequest(plan=plan, seed=seed)
        else:
            request = VerifyRequest(file=read_file(plan), seed=seed)
        return self._call("Verify", request, VerifyResponse)

    def export(
        self,
        plan: Plan | AnyPath,
        target: Target,
        output: AnyPath | None = None,
        *,
        stage: int | None = None,
    ) -> ExportResponse:
        """A plan or a saved one in a framework's terms, also written to `output` if that is given.

        Raises NoSolutionError, naming the part, if the framework cannot express the plan.
        """
        request = ExportRequest(
            plan=plan if isinstance(plan, Plan) else None,
            file=None if isinstance(plan, Plan) else read_file(plan),
            target=enum_value(job_pb2.Target, "target", target),
            file_name=Path(output or "").name,
            stage=stage,
        )
        response = self._call("Export", request, ExportResponse)
        if output is not None:
            write_file(output, response.binary or response.text.encode())
        return response

    def allocate(
        self,
        source: AnyPath | Plan | Iterable[Buffer],
        output: AnyPath | None = None,
        *,
        rank: int | None = None,
        capacity: Size | None = None,
        alignment: Size | None = None,
        time_limit: float | None = None,
        work: int | None = None,
        seed: int = 0,
    ) -> AllocateResponse:
        """Offsets for buffers, a CSV file of them, or one rank's step of a plan or a saved one.

        They are also written to `output`, as CSV, if that is given. Raises NoSolutionError, saying
        by how much, if no layout within `capacity` is found.
        """
        request = AllocateRequest(
            rank=rank,
            capacity=size_in_bytes("capacity", capacity),
            alignment=size_in_bytes("alignment", alignment),
            time_limit_seconds=time_limit,
            work_budget=work,
            seed=seed,
            with_csv=output is not None,
        )
        if isinstance(source, Plan):
            request.plan.CopyFrom(source)
        elif isinstance(source, str | os.PathLike):
            request.file.CopyFrom(read_file(source))
        else:
            request.problem.CopyFrom(BufferProblem(buffers=source))
        response = self._call("Allocate", request, AllocateResponse)
        if output is not None:
            write_file(output, response.csv.encode())
        return response

    def calibrate(
        self,
        cluster: AnyPath | Cluster,
        *logs: AnyPath,
        output: AnyPath | None = None,
        hints: RunHints | None = None,
        collectives: Iterable[CollectiveTiming] = (),
        kernels: Iterable[KernelTiming] = (),
    ) -> CalibrateResponse:
        """Fits the cluster's figures to files of nccl-tests output, to timings, or to both.

        The cluster file is also written to `output`, if that is given.
        """
        request = CalibrateRequest(
            cluster=cluster_source(cluster),
            logs=map(read_file, logs),
            hints=hints,
            collectives=collectives,
            kernels=kernels,
        )
        response = self._call("Calibrate", request, CalibrateResponse)
        if output is not None:
            write_file(output, response.cluster_file.encode())
        return response

    def solve(
        self,
        problem: AnyPath | Problem,
        *,
        time_limit: float | None = None,
        work: int | None = None,
        gap: float = 0,
        seed: int = 0,
        searches: int | None = None,
        threads: int = 0,
        on_progress: Callable[[Solution], None] | None = None,
        progress_with_strategies: bool = False,
    ) -> Solution:
        """The cheapest strategies found for a problem, or for a file in the contest's format.

        `time_limit` is in seconds from when the server has the request. `on_progress` gets the
        first answer and then better ones, without their strategies unless those are asked for.
        """
        request = SolveRequest(
            file=None if isinstance(problem, Problem) else read_file(problem),
            problem=problem if isinstance(problem, Problem) else None,
            time_limit_seconds=time_limit,
            work_budget=work,
            tolerated_gap=gap,
            seed=seed,
            searches=searches,
            threads=threads,
            progress_with_strategies=progress_with_strategies,
        )
        if on_progress is None:
            return Solution.from_message(self._call("Solve", request, solve_pb2.Solution))
        return self._solve_with_progress(request, on_progress)

    def groups(self, request: GroupsRequest) -> GroupsResponse:
        return self._call("Groups", request, GroupsResponse)

    def place(
        self,
        tables: AnyPath | Iterable[EmbeddingTable],
        cluster: AnyPath | Cluster,
        *,
        global_batch: int,
        **options: Unpack[PlaceOptions],
    ) -> PlaceResponse:
        """The fastest placement found for embedding tables, or the price of the one `given`."""
        request = place_request(tables, cluster, global_batch, **options)
        return self._call("Place", request, PlaceResponse)

    def batch_groups(self, request: BatchGroupsRequest) -> BatchGroupsResponse:
        return self._call("BatchGroups", request, BatchGroupsResponse)

    def operator(self, request: OperatorRequest) -> OperatorResponse:
        return self._call("Operator", request, OperatorResponse)

    def reshard(self, request: ReshardRequest) -> ReshardResponse:
        return self._call("Reshard", request, ReshardResponse)

    def partition(
        self,
        graph: AnyPath | EdgeList,
        parts: int,
        *,
        format: Literal["edges", "metis"] | None = None,
        direction: Literal["reversed", "undirected"] | None = None,
        imbalance: float | None = None,
        contiguous: bool = False,
        cluster: AnyPath | Cluster | None = None,
        inter_node_gbps: float | None = None,
        value_bytes: int | None = None,
        effort: float | None = None,
        seed: int = 0,
        threads: int = 0,
    ) -> PartitionResponse:
        """Each part's vertices, with the lists that it sends and receives."""
        if cluster is None and inter_node_gbps is not None:
            raise BadInputError("inter_node_gbps needs a cluster")
        request = PartitionRequest(
            file=None if isinstance(graph, EdgeList) else read_file(graph),
            edges=graph if isinstance(graph, EdgeList) else None,
            parts=parts,
            format=enum_value(EdgeFormat, "format", format),
            direction=enum_value(EdgeDirection, "direction", direction),
            imbalance=imbalance,
            contiguous=contiguous,
            cluster=None if cluster is None else cluster_source(cluster, inter_node_gbps),
            value_bytes=value_bytes,
            effort=effort,
            seed=seed,
            threads=threads,
        )
        return self._call("Partition", request, PartitionResponse)

    def _call(self, method: str, request: Message, response: type[Response]) -> Response:
        call = self._connection.channel.unary_unary(
            SERVICE + method, type(request).SerializeToString, response.FromString
        )
        return self._connection.patiently(lambda timeout: call(request, timeout=timeout))

    def _plan_with_progress(
        self, request: PlanRequest, on_progress: Callable[[Progress], None]
    ) -> Plan:
        def report(update: PlanUpdate) -> None:
            on_progress(update.progress)

        return self._stream("PlanWithProgress", request, PlanUpdate, report).plan

    def _solve_with_progress(
        self, request: SolveRequest, on_progress: Callable[[Solution], None]
    ) -> Solution:
        def report(update: SolveUpdate) -> None:
            on_progress(Solution.from_message(update.progress))

        last = self._stream("SolveWithProgress", request, SolveUpdate, report)
        return Solution.from_message(last.solution)

    def _stream(
        self,
        method: str,
        request: Message,
        update_type: type[Update],
        on_progress: Callable[[Update], None],
    ) -> Update:
        """Passes on the updates that are progress, and returns the one that is the answer."""
        call = self._connection.channel.unary_stream(
            SERVICE + method, type(request).SerializeToString, update_type.FromString
        )

        def attempt(timeout: float | None) -> Update:
            updates = call(request, timeout=timeout)
            try:
                for update in updates:
                    if not update.HasField("progress"):
                        return update
                    on_progress(update)
            finally:
                updates.cancel()  # stops the search if the callback raised
            raise ShardplanError(f"the server at {self.address} sent no answer")

        return self._connection.patiently(attempt)
