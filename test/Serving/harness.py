"""Starts weft-serve and weft-load on loopback, for the tests and the benchmark."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

SOURCE = Path(__file__).resolve().parents[2]
BUILD = SOURCE / "build"
# The GPU kit has its programs at its top.
PROGRAMS = SOURCE / "bin" if (SOURCE / "bin").exists() else BUILD / "bin"
INPUTS = SOURCE / "test" / "Serving" / "Inputs"
# ctest compiles these, and builds the stand-in driver beside them.
BUNDLES = BUILD / "test" / "Serving"
PATIENCE_SECONDS = 120


def wait_for(condition: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting for {what}")
        time.sleep(0.01)
    return result


def call(
    address: str,
    path: str,
    body: bytes | str | Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> tuple[int, Any]:
    """A GET, or with a body a POST. Returns the status, and the JSON or else the bytes."""
    connection = http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS)
    try:
        data = json.dumps(body) if isinstance(body, Mapping) else body
        connection.request("GET" if body is None else "POST", path, data, dict(headers or {}))
        reply = connection.getresponse()
        is_json = reply.getheader("Content-Type") == "application/json"
        return reply.status, json.load(reply) if is_json else reply.read()
    finally:
        connection.close()


def add_model(repository: Path, name: str, file: Path, config: str = "", version: int = 1) -> Path:
    """Returns the version's folder."""
    folder = repository / name / str(version)
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, folder / f"model{file.suffix}")
    if config:
        (folder.parent / "config.pbtxt").write_text(config)
    return folder


def start_load(address: str, model: str, *flags: object) -> subprocess.Popen[bytes]:
    command = [PROGRAMS / "weft-load", model, "--json", "--address", address, *flags]
    return subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE)


def finish_load(process: subprocess.Popen[bytes]) -> list[dict[str, Any]]:
    return json.loads(process.communicate()[0])["runs"]


class Server:
    """On leaving a `with`, it must drain and exit with `expected_status`."""

    def __init__(self, repository: Path, *flags: object, **environment: str) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.log_path = Path(self.scratch.name) / "log"
        self.expected_status = 0
        program = PROGRAMS / os.environ.get("WEFT_SERVE", "weft-serve")
        ports = ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]
        cache = {"WEFT_CACHE_DIR": str(BUILD / "test" / "kernel-cache")}
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, [program, "--model-repository", repository, *ports, *flags])),
                stderr=log,
                env=os.environ | cache | environment,
            )
        found = self.wait_for_log(r"HTTP on (\S+), gRPC on (\S+), metrics on (\S+)\n")
        self.http, self.grpc, self.metrics = found.groups()

    def __enter__(self) -> Self:
        self.wait_for_log("(?m)^ready$")
        return self

    def __exit__(self, *_: object) -> None:
        if "draining" not in self.log:
            self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()
            log = self.log
            self.scratch.cleanup()
        if status != self.expected_status:
            raise RuntimeError(f"the server ended with status {status}:\n{log}")

    @property
    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern: str, start: int = 0) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            has_ended = self.process.poll() is not None
            if (found := re.search(pattern, self.log[start:])) or not has_ended:
                return found
            raise RuntimeError(f"the server ended before it said {pattern}:\n{self.log}")

        return wait_for(search, pattern)

    def rescan(self) -> None:
        start = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log("scanned", start)

    def read_metric(self, name: str, **labels: object) -> float:
        """The sum over the series that have these labels."""
        lines = call(self.metrics, "/metrics")[1].decode().splitlines()
        if not any(line.startswith(name + "{") for line in lines):
            raise KeyError(f"the server has no metric {name}")
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        return sum(
            float(line.rsplit(" ", 1)[1])
            for line in lines
            if line.startswith(name + "{") and all(label in line for label in wanted)
        )

    def read_resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def load(self, model: str, *flags: object, protocol: str = "http") -> list[dict[str, Any]]:
        address = self.http if protocol == "http" else self.grpc
        return finish_load(start_load(address, model, "--protocol", protocol, *flags))
