"""One engine in a process of its own, and the one stopwatch that times them all.

The process loads Python, NumPy and its engine, and nothing else, so its peak memory is comparable.
"""

import mmap
import multiprocessing
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from .engines import ENGINES, Arrays, Heat

REPLY_LIMIT_S = 300
# The samples of a tiny model would otherwise count as its memory.
MOST_RUNS = 5000
# A process is idle once it takes under a tenth of a core for this long.
IDLE_S = 0.02


class EngineError(Exception):
    pass


@dataclass(frozen=True)
class Stretch:
    """How long an engine runs in one turn. Each part has at least one run."""

    warm_up_s: float
    timed_s: float


@dataclass(frozen=True)
class Turn:
    times_ms: list[float]
    # Those of the last timed run.
    outputs: list[np.ndarray]
    peak_bytes: int


def get_peak_bytes() -> int:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


def align(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a page, so that no engine is luckier than another."""
    copy = np.ndarray(array.shape, array.dtype, mmap.mmap(-1, array.nbytes, mmap.MAP_PRIVATE))
    copy[...] = array
    return copy


def time_runs(run: Callable[[], object], seconds: float) -> list[float]:
    times_ms: list[float] = []
    deadline = time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        run()
        end = time.perf_counter()
        times_ms.append(1e3 * (end - start))
        if end >= deadline or len(times_ms) == MOST_RUNS:
            return times_ms


def wait_until_idle() -> None:
    """An engine's threads spin for a while after a run, and would take the next engine's cores."""
    while True:
        before = time.process_time()
        time.sleep(IDLE_S)
        if time.process_time() - before < IDLE_S / 10:
            return


def take_turn(run: Callable[[], object], outputs: Arrays, stretch: Stretch) -> Turn:
    time_runs(run, stretch.warm_up_s)
    # Only the runs that are timed can put the right values back.
    for output in outputs.values():
        output.fill(np.nan)
    times_ms = time_runs(run, stretch.timed_s)
    wait_until_idle()
    return Turn(times_ms, list(outputs.values()), get_peak_bytes())


def serve(
    parent: Connection,
    engine: str,
    heat: Heat,
    inputs: Arrays,
    output_shapes: Mapping[str, tuple[int, ...]],
) -> None:
    """Replies with the engine's facts, and then to each `Stretch` with a `Turn`."""
    try:
        inputs = {name: align(array) for name, array in inputs.items()}
        outputs = {name: align(np.empty(s, np.float32)) for name, s in output_shapes.items()}
        baseline_bytes = get_peak_bytes()
        entry = ENGINES[engine](heat, inputs, outputs)
        (first_run_ms,) = time_runs(entry.run, 0)
        wait_until_idle()
        parent.send({**entry.facts, "first_run_ms": first_run_ms, "baseline_bytes": baseline_bytes})
        while True:
            parent.send(take_turn(entry.run, outputs, parent.recv()))
    except Exception as error:
        parent.send(EngineError(f"{type(error).__name__}: {error}"))


class Worker:
    """The parent's end. The engine loads in the background, until `receive` asks for its facts."""

    def __init__(self, engine: str, heat: Heat, inputs: Arrays, expected: Arrays) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        shapes = {name: array.shape for name, array in expected.items()}
        self.process = multiprocessing.get_context("spawn").Process(
            target=serve, args=(theirs, engine, heat, inputs, shapes), daemon=True
        )
        with theirs:
            self.process.start()

    def receive(self) -> Any:
        if not self.connection.poll(REPLY_LIMIT_S):
            raise EngineError(f"it hangs or never goes idle: no reply in {REPLY_LIMIT_S} s")
        try:
            reply = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise EngineError(f"its process exited with {self.process.exitcode}") from None
        if isinstance(reply, EngineError):
            raise reply
        return reply

    def take_turn(self, stretch: Stretch) -> Turn:
        self.connection.send(stretch)
        return self.receive()

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()
