"""What the journal keeps of jobs that fail or run out of time."""

import contextlib
import io
import os
import tempfile
import time
import unittest
from pathlib import Path
from unittest import mock

import jobs
from jobs import Job, JobError, Journal, Record, Shell


def run(table: dict[str, Job], seconds: float) -> dict[str, Record]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder, "jobs.json")
        shell = Shell(os.environ, time.monotonic() + seconds)
        jobs.run_jobs(table, Journal(path, {}), shell, workers=1)
        return Journal(path, {}).outcomes


def hang(shell: Shell) -> Record:
    return {"output": shell("sleep", "60")}


def fail_halfway(shell: Shell) -> Record:
    raise JobError("one is wrong", {"right": 3})


def succeed(shell: Shell) -> Record:
    return {}


class JobsTest(unittest.TestCase):
    def test_a_failure_keeps_what_it_found_and_stops_nothing(self) -> None:
        outcomes = run({"bad": fail_halfway, "good": succeed}, seconds=60)
        kept = {"passed": False, "log": "one is wrong", "result": {"right": 3}}
        self.assertEqual(outcomes, {"bad": kept, "good": {"passed": True, "result": {}}})

    @mock.patch.object(jobs, "JOB_LIMIT_S", 0.1)
    def test_a_job_over_its_own_limit_fails(self) -> None:
        self.assertIn("ran out in `sleep 60`", run({"hang": hang}, seconds=60)["hang"]["log"])

    def test_a_job_cut_short_by_the_run_is_left_for_the_next(self) -> None:
        self.assertEqual(list(run({"good": succeed, "hang": hang}, seconds=0.1)), ["good"])
