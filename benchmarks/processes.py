"""Timing a child process, and printing Markdown rows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

BYTES_IN_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    printed: str

    @property
    def value(self) -> Any:
        return json.loads(self.printed.splitlines()[-1])


def python(*words: object) -> Measured:
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *map(str, words)], stdout=printed, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        printed.seek(0)
        messages.seek(0)
        if status:
            raise RuntimeError((messages.read().strip().splitlines() or [f"status {status}"])[-1][:200])
        return Measured(seconds, usage.ru_maxrss * BYTES_IN_MAXRSS_UNIT / 1e9, printed.read())


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))
