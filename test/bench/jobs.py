"""Runs jobs against a deadline, and keeps a journal from which a later run resumes."""

import json
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# Well under a whole run's limit, so that a job that hangs fails instead of blocking every run.
JOB_LIMIT_S = 240
KILL_AFTER_S = 5
LOG_CHARACTERS = 6000


class JobError(Exception):
    """The job ran, and what it checks does not hold. `result` is whatever it did find."""

    def __init__(self, log: str, result: Record | None = None) -> None:
        super().__init__(log)
        self.result = result or {}


class OutOfTimeError(Exception):
    """Says which command was cut short, and what it had printed."""


@dataclass(frozen=True)
class Shell:
    """Runs one job's commands, all of which end by its deadline."""

    environment: Mapping[str, str]
    deadline: float

    def __call__(self, *arguments: str | Path) -> str:
        """Returns what the command prints on its standard output."""
        command = list(map(str, arguments))
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise OutOfTimeError(f"`{shlex.join(command)}`")
        # Unlike subprocess's own limit, `timeout` also ends the command's children.
        done = subprocess.run(
            ["timeout", f"--kill-after={KILL_AFTER_S}", str(seconds), *command],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode == 0:
            return done.stdout
        log = (done.stdout + done.stderr)[-LOG_CHARACTERS:]
        if time.monotonic() >= self.deadline:
            raise OutOfTimeError(f"`{shlex.join(command)}`:\n{log}")
        raise JobError(f"`{shlex.join(command)}` exited with {done.returncode}:\n{log}")


Job = Callable[[Shell], Record]


def write_json(path: Path, value: Record) -> None:
    """Replaces the file in one step, so that being killed loses nothing already saved."""
    unfinished = path.with_suffix(".partial")
    unfinished.write_text(json.dumps(value, indent=2) + "\n")
    unfinished.replace(path)


class Journal:
    """The outcome of every finished job, for one kit on one kind of machine."""

    def __init__(self, path: Path, setup: Record) -> None:
        saved = json.loads(path.read_text()) if path.exists() else {"setup": setup, "jobs": {}}
        if changed := [key for key in setup if saved["setup"].get(key) != setup[key]]:
            raise SystemExit(
                f"error: {path} is from a run with another {', '.join(changed)}; "
                "choose a fresh folder with --out"
            )
        self.path = path
        self.setup = setup
        self.outcomes: dict[str, Record] = saved["jobs"]
        self._lock = threading.Lock()

    def save(self, name: str, outcome: Record) -> None:
        with self._lock:
            self.outcomes[name] = outcome
            write_json(self.path, {"setup": self.setup, "jobs": self.outcomes})
            print(f"{'ok' if outcome['passed'] else 'FAILED':7}{name}")
            if not outcome["passed"]:
                print(outcome["log"])

    def passed(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.outcomes.get(name, {}).get("passed") is True]

    def failed(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.outcomes.get(name, {}).get("passed") is False]


def run_job(job: Job, shell: Shell) -> Record:
    """Passing the job's own limit is a failure. Passing `shell`'s deadline is not."""
    limit = time.monotonic() + JOB_LIMIT_S
    try:
        return job(Shell(shell.environment, min(limit, shell.deadline)))
    except OutOfTimeError as error:
        if limit > shell.deadline:
            raise
        raise JobError(f"the job's {JOB_LIMIT_S} s ran out in {error}") from None


def run_jobs(jobs: Mapping[str, Job], journal: Journal, shell: Shell, workers: int) -> None:
    """A job that `shell`'s deadline cuts short stays out of the journal, for the next run."""

    def attempt(name: str) -> None:
        try:
            with suppress(OutOfTimeError):
                journal.save(name, {"passed": True, "result": run_job(jobs[name], shell)})
        except JobError as error:
            journal.save(name, {"passed": False, "log": str(error), "result": error.result})

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(attempt, jobs))
