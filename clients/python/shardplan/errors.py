"""The ways a call fails. Each error's text is the server's own explanation, where it gave one."""

import grpc


class ShardplanError(Exception):
    """Any failure of a call."""


class BadInputError(ShardplanError, ValueError):
    """The request is wrong. The text names the file or field, and the cause."""


class NoSolutionError(ShardplanError):
    """The request is valid but has no answer. The text says what is short, and by how much."""


class UnreachableError(ShardplanError, ConnectionError):
    """The server could not be started or reached, or went away."""


class BusyError(ShardplanError):
    """The server's queue stayed full."""


class DeadlineError(ShardplanError, TimeoutError):
    """No answer came within the client's `timeout`."""


def seconds_until_retry(failure: grpc.RpcError) -> float | None:
    """What a busy server asks for; None for any other failure."""
    trailers = {entry.key: entry.value for entry in failure.trailing_metadata() or ()}
    milliseconds = trailers.get("grpc-retry-pushback-ms")
    return None if milliseconds is None else int(milliseconds) / 1000


def error_for(failure: grpc.RpcError, address: str) -> ShardplanError:
    match failure.code():
        case grpc.StatusCode.INVALID_ARGUMENT:
            return BadInputError(failure.details())
        case grpc.StatusCode.FAILED_PRECONDITION:
            return NoSolutionError(failure.details())
        case grpc.StatusCode.UNAVAILABLE:
            return UnreachableError(f"cannot reach the server at {address}: {failure.details()}")
        case grpc.StatusCode.DEADLINE_EXCEEDED:
            return DeadlineError(f"the server at {address} gave no answer in time")
        case _ if seconds_until_retry(failure) is not None:
            return BusyError(f"{address}: {failure.details()}")
        case code:
            return ShardplanError(f"{code.name} from the server at {address}: {failure.details()}")
