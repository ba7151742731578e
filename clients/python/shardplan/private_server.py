"""A server of a client's own, for when no sidecar is named."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import weakref
from pathlib import Path

from shardplan.errors import UnreachableError

PROGRAM = "shardplan-server"
SIDECAR_SETTINGS = "SHARDPLAN_SERVER_"  # such as a port for metrics, which two cannot share


class PrivateServer:
    """Listens on a socket that only this user can open, until it is stopped or Python exits."""

    def __init__(self) -> None:
        # pip puts it beside Python, which is not on PATH unless its environment is activated.
        installed = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
        program = shutil.which(PROGRAM, path=os.environ.get("SHARDPLAN_BIN") or installed)
        if program is None:
            raise UnreachableError(
                f"cannot find {PROGRAM}: put it on PATH or in SHARDPLAN_BIN, "
                "or name a running one with server= or SHARDPLAN_SERVER"
            )
        folder = Path(tempfile.mkdtemp(prefix="shardplan-"))
        self.address = f"unix:{folder / 'socket'}"
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [program, "--listen", self.address, "--drain-seconds", "0"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={k: v for k, v in os.environ.items() if not k.startswith(SIDECAR_SETTINGS)},
            )
        self.pid = self._process.pid
        self.stop = weakref.finalize(self, _stop, self._process, folder, os.getpid())

    def check_running(self) -> None:
        status = self._process.poll()
        if status is not None:
            log = self._log.read_text(errors="replace").strip()
            raise UnreachableError(f"{PROGRAM} exited with status {status}: {log}")


def _stop(process: subprocess.Popen[bytes], folder: Path, owner: int) -> None:
    # A forked child, such as a data loader's worker, must leave its parent's server running.
    if os.getpid() != owner:
        return
    process.terminate()
    process.wait()
    shutil.rmtree(folder)
