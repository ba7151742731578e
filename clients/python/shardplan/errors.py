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


def error_for(failure: grpc.RpcError, address: str) -> ShardplanError:
    match failure.code():
        case grpc.StatusCode.INVALID_ARGUMENT:
            return BadInputError(failure.details())
        case grpc.StatusCode.FAILED_PRECONDITION:
            return NoSolutionError(failure.details())
        case grpc.StatusCode.UNAVAILABLE:
            return UnreachableError(f"cannot reach the server at {address}: {failure.details()}")
        case code:
            return ShardplanError(f"{code.name} from the server at {address}: {failure.details()}")
