"""A channel to a server, and patience with one that is away or busy."""

import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import grpc

from shardplan.errors import BadInputError, error_for, seconds_until_retry
from shardplan.files import AnyPath
from shardplan.plan_request import read_file
from shardplan.private_server import PrivateServer

Result = TypeVar("Result")

POLL_SECONDS = 0.1
CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),  # plans outgrow the default of 4 MiB
    # By default gRPC backs off to two minutes, and would miss a sidecar that has just come up.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_http_proxy", 0),
]


@dataclass(frozen=True)
class Tls:
    """PEM files: who signed the server's certificate and, if it asks for one, the client's own."""

    ca: AnyPath
    cert: AnyPath | None = None
    key: AnyPath | None = None


def tls_from_environment() -> Tls | None:
    ca, cert, key = (os.environ.get(f"SHARDPLAN_TLS_{name}") for name in ("CA", "CERT", "KEY"))
    if not ca and (cert or key):
        raise BadInputError("SHARDPLAN_TLS_CERT needs SHARDPLAN_TLS_CA, to know the server by")
    return Tls(ca, cert, key) if ca else None


def open_channel(address: str, tls: Tls | None) -> grpc.Channel:
    """A unix socket is guarded by its folder's permissions, and never has TLS."""
    tls = None if address.startswith("unix:") else tls or tls_from_environment()
    if tls is None:
        return grpc.insecure_channel(address, CHANNEL_OPTIONS)
    if bool(tls.cert) != bool(tls.key):
        raise BadInputError("TLS needs both a certificate and its key, or neither")
    ca, key, cert = (
        read_file(path).content if path else None for path in (tls.ca, tls.key, tls.cert)
    )
    return grpc.secure_channel(
        address, grpc.ssl_channel_credentials(ca, key, cert), CHANNEL_OPTIONS
    )


class Connection:
    def __init__(
        self,
        server: str | None,
        tls: Tls | None,
        wait_seconds: float,
        timeout_seconds: float | None,
    ) -> None:
        server = server or os.environ.get("SHARDPLAN_SERVER")
        self.private: PrivateServer | None = None
        if not server:
            self.private = PrivateServer()
            server = self.private.address
        self.address = server
        self.channel = open_channel(server, tls)
        self._wait_seconds = wait_seconds
        self._timeout_seconds = timeout_seconds
        self._random = random.Random()  # its own, since a job seeds every rank's alike

    def close(self) -> None:
        self.channel.close()
        if self.private:
            self.private.stop()

    def patiently(self, attempt: Callable[[float | None], Result]) -> Result:
        """`attempt` gets the seconds that it may take. Any call may repeat: no state is kept.

        Only the pauses count as waiting, so a long search leaves time for a restart.
        """
        timeout, start, waited = self._timeout_seconds, time.monotonic(), 0.0
        while True:
            try:
                return attempt(None if timeout is None else start + timeout - time.monotonic())
            except grpc.RpcError as failure:
                if self.private:
                    self.private.check_running()
                is_away = failure.code() == grpc.StatusCode.UNAVAILABLE
                pause = POLL_SECONDS if is_away else seconds_until_retry(failure)
                if pause is None or waited >= self._wait_seconds:
                    raise error_for(failure, self.address) from None
            waited += pause
            time.sleep(pause * self._random.uniform(0.5, 1.5))  # so that ranks do not return as one
