"""Starts the programs that a wheel holds in this folder.

It stands apart from `shardplan` so that a command does not wait for gRPC to be imported.
"""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def cli() -> NoReturn:
    _become("shardplan")


def server() -> NoReturn:
    _become("shardplan-server")


def _become(name: str) -> NoReturn:
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = Path(__file__).with_name(name)
    os.execv(program, [name, *sys.argv[1:]])
