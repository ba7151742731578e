"""The server program as an operator runs it, called by both clients."""

import json
import os
import random
import re
import signal
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

import shardplan
from shardplan.connection import Connection
from shardplan.v1.solve_pb2 import Problem

BIN = Path(os.environ["SHARDPLAN_BIN"])
MLP = Path(__file__).parents[3] / "examples" / "mlp.graph.json"
LOOPBACK = "127.0.0.1:0"


def wait_until(condition):
    end = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return result


class Sidecar:
    def __init__(self, log, *flags, **settings):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [BIN / "shardplan-server", *map(str, flags)],
                stderr=output,
                env=os.environ | settings,
            )

    def logged(self, lead):
        def found():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(lead + r' ([^\s"]+)"?}?\n', self.log.read_text())

        return wait_until(found)[1]

    @property
    def address(self):
        return self.logged("listening on")

    def metrics(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.logged('metrics on')}/metrics") as page:
            lines = page.read().decode().splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name: float(value) for name, value in pairs}


@pytest.fixture
def sidecar(tmp_path, monkeypatch):
    monkeypatch.delenv("SHARDPLAN_SERVER", raising=False)
    started = []

    def start(*flags, **settings):
        started.append(Sidecar(tmp_path / f"log{len(started)}", *flags, **settings))
        return started[-1]

    yield start
    for server in started:
        server.process.kill()
        server.process.wait()


def run(program, *words, **settings):
    command = [BIN / program, *map(str, words)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | settings, timeout=120
    )


def endless_problem():
    """So tangled that no search proves its answer."""
    draw = random.Random(1).randrange
    return Problem(
        nodes=[{"costs": [0] * 6, "usages": [0] * 6}] * 200,
        edges=[{"source": draw(200), "target": draw(200), "table": n} for n in range(2000)],
        tables=[{"costs": [draw(1000) for _ in range(36)]} for _ in range(2000)],
    )


def occupy(pool, server):
    """Keeps a worker busy until the server dies, or the client that is returned is closed."""
    client = shardplan.Client(server.address, wait=0)
    pool.submit(client.solve, endless_problem(), time_limit=100, threads=1)
    wait_until(lambda: server.metrics()["shardplan_tasks_running"] == 1)
    return client


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Our authority has signed a server and a client, and another authority a stranger."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *more):
        request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        names = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        subprocess.run(
            [*request.split(), *names, *more], cwd=folder, check=True, capture_output=True
        )

    make("ca")
    make("other-ca")
    for name, ca in {"server": "ca", "client": "ca", "stranger": "other-ca"}.items():
        make(
            name,
            "-CA",
            f"{ca}.crt",
            "-CAkey",
            f"{ca}.key",
            "-addext",
            "subjectAltName=IP:127.0.0.1",
        )
    return folder


def identity(keys, name):
    return "--tls-cert", keys / f"{name}.crt", "--tls-key", keys / f"{name}.key"


def is_let_in(address, keys, ca=None, name=None):
    """Asks with both clients, which must agree."""
    flags = [
        *(["--tls-ca", keys / f"{ca}.crt"] if ca else []),
        *(identity(keys, name) if name else []),
    ]
    probe = run("shardplan", "health", "--server", address, *flags)
    own = [keys / f"{name}.crt", keys / f"{name}.key"] if name else []
    tls = shardplan.Tls(keys / f"{ca}.crt", *own) if ca else None
    with shardplan.Client(address, wait=0, tls=tls) as client:
        try:
            client.estimate(MLP, "h100:1x4")
        except shardplan.UnreachableError:
            assert probe.returncode == 1
            assert address in probe.stderr
            return False
    assert (probe.returncode, probe.stdout) == (0, "serving\n")
    return True


def test_tls_needs_a_client_that_trusts_the_server(sidecar, keys):
    address = sidecar("--listen", LOOPBACK, *identity(keys, "server")).address
    assert is_let_in(address, keys, "ca")
    assert not is_let_in(address, keys, "other-ca")
    assert not is_let_in(address, keys)


def test_mutual_tls_turns_away_a_client_without_a_certificate(sidecar, keys, tmp_path, monkeypatch):
    socket = f"unix:{tmp_path}/socket"
    flags = *identity(keys, "server"), "--tls-client-ca", keys / "ca.crt"
    address = sidecar("--listen", f"{LOOPBACK},{socket}", *flags).address
    assert is_let_in(address, keys, "ca", "client")
    assert not is_let_in(address, keys, "ca")
    assert not is_let_in(address, keys, "ca", "stranger")
    assert is_let_in(socket, keys)

    for name, file in {"CA": "ca.crt", "CERT": "client.crt", "KEY": "client.key"}.items():
        monkeypatch.setenv(f"SHARDPLAN_TLS_{name}", str(keys / file))
    assert is_let_in(address, keys)
    assert is_let_in(socket, keys)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--tls-cert server.crt", "both --tls-cert and --tls-key"),
        ("--tls-cert server.crt --tls-key client.key", "client.key is not the key of"),
        ("--tls-cert server.key --tls-key server.key", "holds no certificate"),
        ("--tls-cert server.crt --tls-key server.crt", "holds no private key"),
        ("--tls-cert lost.crt --tls-key server.key", "cannot read lost.crt"),
        ("--tls-client-ca ca.crt", "needs --tls-cert"),
        ("--tls-client-ca ", "--tls-client-ca: give a value"),
        ("--cache-size lots", "--cache-size: give a size"),
        ("--workers -1", "--workers: give a whole number"),
        ("--log-format jsn", 'did you mean "json"'),
        ("--metrics 9464", "is not an address"),
        ("--quue 3", 'did you mean "--queue"'),
    ],
)
def test_a_bad_setting_is_named(keys, monkeypatch, flags, words):
    monkeypatch.chdir(keys)
    refused = run("shardplan-server", "--listen", LOOPBACK, *flags.split(" "))
    assert refused.returncode == 2
    assert words in refused.stderr


def test_settings_come_from_the_environment_and_flags_win(sidecar, tmp_path, monkeypatch):
    socket = f"unix:{tmp_path}/socket"
    assert sidecar(SHARDPLAN_SERVER_LISTEN=socket).address == socket
    assert sidecar("--listen", LOOPBACK, SHARDPLAN_SERVER_LISTEN=socket).address.startswith("127.")
    monkeypatch.setenv("SHARDPLAN_SERVER_QUEUE", "many")
    assert "SHARDPLAN_SERVER_QUEUE" in run("shardplan-server", "--listen", LOOPBACK).stderr
    with shardplan.Client() as private:  # its server takes none of the sidecar's settings
        assert private.estimate(MLP, "h100:1x4").fingerprint


def test_each_call_is_one_line_of_json_and_counts_in_the_metrics(sidecar):
    server = sidecar("--listen", LOOPBACK, "--log-format", "JSON", "--metrics", LOOPBACK)
    with shardplan.Client(server.address) as client:
        plan = client.plan(MLP, "h100:1x4")
        assert client.view_plan(MLP, "h100:1x4", rank=3).fingerprint == plan.fingerprint
        with pytest.raises(shardplan.BadInputError):
            client.plan(MLP, 'h"\n1:1x4')
    with (
        grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
        pytest.raises(grpc.RpcError, match=r"not a shardplan\.v1\.PlanRequest"),
    ):
        channel.unary_unary("/shardplan.v1.Planner/Estimate")(b"\xff")

    metrics = server.metrics()
    assert metrics['shardplan_calls_total{method="ViewPlan",origin="cached",status="OK"}'] == 1
    assert metrics['shardplan_call_seconds_count{method="Plan"}'] == 2
    assert metrics["shardplan_cache_bytes"] > plan.ByteSize()
    taken = run("shardplan-server", "--listen", LOOPBACK, "--metrics", server.logged("metrics on"))
    assert taken.returncode == 1
    assert "cannot serve metrics" in taken.stderr

    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait() == 0
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    calls = [line for line in lines if "method" in line]
    assert [(call["method"], call["status"]) for call in calls] == [
        ("Plan", "OK"),
        ("ViewPlan", "OK"),
        ("Plan", "INVALID_ARGUMENT"),
        ("Estimate", "INVALID_ARGUMENT"),
    ]
    assert calls[0]["response_bytes"] == plan.ByteSize()
    assert lines[-1]["message"] == "draining"


def test_waiting_clients_outlive_a_server_that_is_killed_and_restarted(sidecar, tmp_path):
    address = f"unix:{tmp_path}/socket"
    first = sidecar("--listen", address, "--workers", 1, "--metrics", LOOPBACK)
    words = "plan", MLP, "--cluster", "h100:1x4", "--json"
    with ThreadPoolExecutor() as pool, occupy(pool, first), shardplan.Client(address) as client:
        from_python = pool.submit(client.plan, MLP, "h100:1x4")
        from_cli = pool.submit(run, "shardplan", *words, "--server", address, "--wait", 100)
        wait_until(lambda: first.metrics()["shardplan_calls_waiting"] == 3)
        first.process.kill()
        first.process.wait()
        sidecar("--listen", address)
        expected = json.loads(run("shardplan", *words).stdout)["fingerprint"]
        assert from_python.result().fingerprint == expected
        assert json.loads(from_cli.result().stdout)["fingerprint"] == expected


def test_time_with_a_healthy_server_does_not_use_up_the_wait(tmp_path):
    class Away(grpc.RpcError):
        def code(self):
            return grpc.StatusCode.UNAVAILABLE

    seconds_until_away = [0, 0.6]

    def attempt(_):
        if not seconds_until_away:
            return "answer"
        time.sleep(seconds_until_away.pop(0))
        raise Away

    connection = Connection(f"unix:{tmp_path}/socket", None, 0.5, None)
    assert connection.patiently(attempt) == "answer"


def test_sigterm_ends_a_server_whose_log_is_stalled(tmp_path):
    address = f"unix:{tmp_path}/socket"
    command = [BIN / "shardplan-server", "--listen", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, pipesize=4096) as server:
        try:
            with shardplan.Client(address) as client:
                for _ in range(200):
                    client.estimate(MLP, "h100:1x4")
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_clients_wait_for_a_busy_server_or_say_that_it_is(sidecar):
    server = sidecar("--listen", LOOPBACK, "--workers", 1, "--queue", 0, "--metrics", LOOPBACK)
    words = "shardplan", "plan", MLP, "--cluster", "h100:1x4", "--server", server.address

    def refusals(method):
        labels = f'method="{method}",origin="none",status="RESOURCE_EXHAUSTED"'
        return server.metrics().get(f"shardplan_calls_total{{{labels}}}", 0)

    with (
        ThreadPoolExecutor() as pool,
        occupy(pool, server) as blocker,
        shardplan.Client(server.address, wait=0) as hasty,
        shardplan.Client(server.address) as patient,
    ):
        with pytest.raises(shardplan.BusyError, match="queue is full"):
            hasty.plan(MLP, "h100:1x4")
        refused = run(*words)
        assert refused.returncode == 1
        assert "queue is full" in refused.stderr

        from_python = pool.submit(patient.plan, MLP, "h100:1x4")
        from_cli = pool.submit(run, *words, "--wait", 100)
        wait_until(lambda: min(refusals("Plan"), refusals("PlanWithProgress")) >= 2)
        blocker.close()
        assert from_python.result().fingerprint
        assert from_cli.result().returncode == 0


def test_a_timeout_gives_up_and_frees_the_queue(sidecar):
    server = sidecar("--listen", LOOPBACK, "--workers", 1, "--metrics", LOOPBACK)
    with (
        ThreadPoolExecutor() as pool,
        occupy(pool, server),
        shardplan.Client(server.address, timeout=0.3) as client,
    ):
        with pytest.raises(shardplan.DeadlineError):
            client.plan(MLP, "h100:1x4")
        late = run(
            "shardplan",
            "plan",
            MLP,
            "--cluster",
            "h100:1x4",
            "--server",
            server.address,
            "--timeout",
            0.3,
        )
        assert late.returncode == 1
        assert "--timeout" in late.stderr
        wait_until(lambda: server.metrics()["shardplan_tasks_waiting"] == 0)


def test_the_command_line_shows_one_rank():
    words = "shardplan", "plan", MLP, "--cluster", "h100:1x4", "--tp", 2, "--pp", 1
    assert "[2, 3]" in run(*words, "--rank", 3).stdout
    assert (
        len(json.loads(run(*words, "--rank", 3, "--with-programs", "--json").stdout)["programs"])
        == 1
    )
    assert run(*words, "--rank", 4).returncode == 2
    assert run(*words, "--rank", 3, "-o", "-").returncode == 2


def test_a_misspelt_flag_or_command_gets_a_suggestion():
    assert 'did you mean "--cluster"' in run("shardplan", "plan", MLP, "--clustr=h100:1x4").stderr
    assert 'did you mean "health"' in run("shardplan", "helth").stderr
