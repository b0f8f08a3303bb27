"""Runs a controller, or an agent, against the lab's API server."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from made_up import LAB

PORTWATCH = os.environ["PORTWATCH"]
LOG = LAB / "log/controller.log"


@contextmanager
def running(command: str = "controller", *flags: str, kubeconfig: Path = LAB / "kubeconfig") -> Iterator[subprocess.Popen[bytes]]:
    with LOG.open("w") as output:
        process = subprocess.Popen([PORTWATCH, command, *flags, "--kubeconfig", kubeconfig], stdout=output)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def wait_for(process: subprocess.Popen[bytes], words: str) -> float:
    """The seconds until its log has the words."""
    began = time.monotonic()
    while words not in LOG.read_text():
        if time.monotonic() > began + 120 or process.poll() is not None:
            sys.exit(f"portwatch never said {words}: {LOG.read_text()[-600:]}")
        time.sleep(0.2)
    return time.monotonic() - began


def peak_mebibytes(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def seconds_used(process: subprocess.Popen[bytes]) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9
