"""The parts that check Weft's results: `correctness` and `sanitizer`."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jobs import JobError, Record, Shell
from machine import KIT, WEFT, Item, Machine, Model, Round

DIGITS = KIT / "test" / "models" / "digits"

PRECISIONS = ["f16", "f32", "tf32", "bf16"]
# `auto` is what users get. `reuse` merges all it can, and so has every kind of wait between blocks.
FUSIONS = ["auto", "reuse"]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]


@dataclass(frozen=True)
class Subject:
    name: str
    # A graph in ONNX's text syntax, the folder of a saved model, or a model to be exported.
    source: Path | Model

    @property
    def model(self) -> Model | None:
        return self.source if isinstance(self.source, Model) else None

    @property
    def precision(self) -> str:
        """The one to try first."""
        return self.model.precision if self.model else "f16"

    def verify_command(self, machine: Machine, options: list[str]) -> list[str]:
        """A model is compared with its saved outputs, and a case with the reference interpreter."""
        path = machine.folder(self.source) if isinstance(self.source, Model) else self.source
        files = [path] if path.is_file() else [path / "model.onnx", "--data", path / "data"]
        return [str(WEFT), "verify", *map(str, files), f"--device={machine.device}", *options]


def subjects(machine: Machine) -> Iterator[Subject]:
    yield Subject("digits", DIGITS)
    for model in machine.models:
        yield Subject(str(model), model)
    for case in sorted((KIT / "test").rglob("*.onnxtxt")):
        yield Subject(str(case.relative_to(KIT / "test")), case)


def correctness(machine: Machine) -> dict[str, Item]:
    def demo(shell: Shell) -> Record:
        """The C API from a C program, with a bundle for the default targets."""
        bundle = machine.work / "digits.weft"
        shell(WEFT, "compile", DIGITS / "model.onnx", "--dim=batch=10", "-o", bundle)
        program = KIT / "bin" / "weft-digits"
        return {"output": shell(program, bundle, DIGITS / "samples.txt", machine.device)}

    def verify(subject: Subject, options: list[str], shell: Shell) -> Record:
        return {"output": shell(*subject.verify_command(machine, options))}

    items = {"demo": Item(Round.FIRST_LOOK, demo)}

    def add(due: Round, subject: Subject, **choices: str) -> None:
        options = [f"--{option}={value}" for option, value in choices.items()]
        name = " ".join([subject.name, *choices.values()])
        items[name] = Item(due, partial(verify, subject, options), subject.model)

    for subject in subjects(machine):
        is_large = subject.model is not None and subject.model.batch > 1
        for fusion in FUSIONS:
            due = Round.LARGE_BATCH if is_large else Round.FIRST_LOOK
            add(due, subject, precision=subject.precision, fusion=fusion)
        if is_large:
            continue
        for precision in PRECISIONS:
            if precision != subject.precision:
                due = Round.SLOW if subject.model else Round.LARGE_BATCH
                add(due, subject, precision=precision, fusion="auto")
        if subject.model:
            add(Round.SLOW, subject, precision=subject.precision, target="portable")
    return items


def sanitizer(machine: Machine) -> dict[str, Item]:
    def check(tool: str, subject: Subject, options: list[str], shell: Shell) -> Record:
        command = subject.verify_command(machine, options)
        # compute-sanitizer cannot see into the emulator, whose own checks take its place.
        if machine.rehearsal:
            shell(*command)
            return {}
        output = shell("compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *command)
        # Warnings leave the exit status at 0.
        if not re.search(r"(ERROR|RACECHECK) SUMMARY: 0 ", output):
            raise JobError(f"{tool} did not end with a clean summary:\n{output}")
        return {}

    items = {}
    for subject, tool in itertools.product(subjects(machine), SANITIZERS):
        if subject.model and subject.model.batch > 1:
            continue
        # Between them these three have convolutions, attention and a recurrence, and are quick.
        is_early = subject.name in ("digits", "minilm-b1", "lstm-b1")
        runs = [(subject.precision, fusion) for fusion in FUSIONS]
        if not subject.model:
            # f16 and f32 between them reach the tensor-core and the register-tiled templates.
            runs.append(("f32", "auto"))
        for precision, fusion in runs:
            job = partial(check, tool, subject, [f"--precision={precision}", f"--fusion={fusion}"])
            due = Round.TUNED if is_early else Round.REST
            items[f"{subject.name} {precision} {fusion} {tool}"] = Item(due, job, subject.model)
    return items
