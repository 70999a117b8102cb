"""Races the engines on one model: they take short turns, so that drift hits all alike."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import onnx
from jobs import Record
from limits import MAX_ERROR
from measure import weft
from onnx_layout import read_tensors, relative_error, shape_options

from .arithmetic import count_multiply_adds
from .engines import Heat
from .worker import EngineError, Stretch, Turn, Worker

LOADS = 3


@dataclass(frozen=True)
class Schedule:
    rounds: int
    stretch: Stretch


FULL = Schedule(6, Stretch(warm_up_s=0.05, timed_s=0.25))
QUICK = Schedule(4, Stretch(warm_up_s=0.05, timed_s=0.2))


class Model:
    """An exported model, and its bundle in `scratch`."""

    def __init__(self, folder: Path, scratch: Path, target: str) -> None:
        self.name, self.target, self.data = folder.name, target, folder / "data"
        self.onnx, self.bundle = folder / "model.onnx", scratch / "model.weft"
        self.inputs, self.expected = (read_tensors(self.data, kind) for kind in ("input", "output"))
        shapes = {name: array.shape for name, array in self.inputs.items()}
        self.multiply_adds = count_multiply_adds(self.onnx, shapes)
        self.dims = {
            dim.dim_param: size
            for port in onnx.load(self.onnx, load_external_data=False).graph.input
            for dim, size in zip(port.type.tensor_type.shape.dim, shapes[port.name], strict=True)
            if dim.dim_param
        }

    def compile(self) -> float:
        """Gives the seconds that it takes with an empty cache."""
        options = [f"--target={self.target}", *shape_options(self.data)]
        scratch = self.bundle.parent
        return weft("compile", self.onnx, "-o", self.bundle, *options, scratch=scratch).wall_s

    def start(self, engine: str, threads: int) -> closing[Worker]:
        heat = Heat(self.onnx, self.bundle, self.dims, threads, self.target)
        return closing(Worker(engine, heat, self.inputs, self.expected))

    def time_load(self, threads: int) -> float:
        """The median ms of fresh processes, each alone on the machine."""

        def load() -> float:
            with self.start("weft", threads) as worker:
                return worker.receive()["load_ms"]

        return median(load() for _ in range(LOADS))


@dataclass
class Entrant:
    worker: Worker
    facts: Record = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list)
    error: float = 0

    def take_turn(self, model: Model, stretch: Stretch) -> None:
        turn = self.worker.take_turn(stretch)
        self.turns.append(turn)
        self.error = max(self.error, relative_error(turn.outputs, list(model.expected.values())))
        if self.error > (most := MAX_ERROR["f32"]):
            raise EngineError(f"the relative error is {self.error:.1e}, and the limit {most:.0e}")

    def summarize(self) -> Record:
        times_ms = [ms for turn in self.turns for ms in turn.times_ms]
        return self.facts | {
            "median_ms": median(times_ms),
            "round_medians_ms": [median(turn.times_ms) for turn in self.turns],
            "runs": len(times_ms),
            "error": self.error,
            "peak_bytes": self.turns[-1].peak_bytes,
        }


def race(
    model: Model, engines: Sequence[str], threads: int, schedule: Schedule
) -> tuple[dict[str, Record], dict[str, str]]:
    """Gives the result of each engine whose outputs were always right, and why the rest failed."""
    failures = {}
    with ExitStack() as stack:
        entrants = {e: Entrant(stack.enter_context(model.start(e, threads))) for e in engines}

        def retire(engine: str, error: EngineError) -> None:
            failures[engine] = str(error)
            entrants.pop(engine).worker.close()

        for engine, entrant in list(entrants.items()):
            try:
                entrant.facts = entrant.worker.receive()
            except EngineError as error:
                retire(engine, error)
        for index in range(schedule.rounds):
            # Every other round runs backwards, so that no engine is always last.
            for engine in list(entrants)[:: -1 if index % 2 else 1]:
                try:
                    entrants[engine].take_turn(model, schedule.stretch)
                except EngineError as error:
                    retire(engine, error)
    return {engine: entrant.summarize() for engine, entrant in entrants.items()}, failures
