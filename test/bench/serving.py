"""The part that runs weft-serve on the card, with the demo's model: `serving`."""

import json
import math
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from checks import DIGITS
from harness import Server, call
from jobs import JobError, Record, Shell
from machine import WEFT, Item, Machine, Round

TOLERANCE = 1e-4


def stock(machine: Machine, shell: Shell) -> Path:
    """Returns the bundle, which lies in a repository."""
    bundle = machine.work / "repository" / "digits" / "1" / "model.weft"
    bundle.parent.mkdir(parents=True, exist_ok=True)
    options = ["--dim=batch=1,4,16,64", "--precision=f32", f"--target={machine.target},cpu"]
    shell(WEFT, "compile", DIGITS / "model.onnx", *options, "-o", bundle)
    return bundle


def infer(server: Server, seed: int) -> list[float]:
    [port] = call(server.http, "/v2/models/digits")[1]["inputs"]
    shape, draw = [1 + seed % 3, *port["shape"][1:]], random.Random(seed).random
    tensor = port | {"shape": shape, "data": [draw() for _ in range(math.prod(shape))]}
    status, reply = call(server.http, "/v2/models/digits/infer", {"inputs": [tensor]})
    if status != 200:
        raise JobError(reply["error"])
    return reply["outputs"][0]["data"]


def check_outputs(machine: Machine, shell: Shell) -> Record:
    """Requests that share batches on the card, against each alone on the CPU."""
    repository = stock(machine, shell).parents[2]
    seeds = range(30 if machine.rehearsal else 2000)
    with Server(repository, "--device=cpu") as server:
        expected = [infer(server, seed) for seed in seeds]
    flags = ["--device", machine.device, "--policy=timeout"]
    with Server(repository, *flags) as server, ThreadPoolExecutor(32) as pool:
        found = list(pool.map(partial(infer, server), seeds))
    errors = [math.dist(f, e) / math.hypot(*e) for f, e in zip(found, expected, strict=True)]
    if not all(error < TOLERANCE for error in errors):
        raise JobError(f"the card's outputs differ from the CPU's by up to {max(errors):.1e}")
    return {"error": max(errors)}


def measure(machine: Machine, shell: Shell) -> Record:
    """The profile with NVML's energy, and then each policy at a third of the greatest rate."""
    bundle = stock(machine, shell)
    energy = ["--device=cpu", "--energy=1,10"] if machine.rehearsal else ["--device=cuda"]
    stored = bundle.with_name("policy.json")
    shell(WEFT, "policy", bundle, *energy, "--power-weight=0.1", "-o", stored)
    seconds = ["--seconds=0.2", "--warm-up=0"] if machine.rehearsal else ["--seconds=4"]
    runs: Record = {}
    for policy in ("greedy", "smdp"):
        with Server(bundle.parents[2], "--device", machine.device, "--policy", policy) as server:
            flags = ["digits", "--metrics", server.metrics, *seconds]
            if not runs:
                [runs["peak"]] = server.load(*flags, "--concurrency=128")
            [runs[policy]] = server.load(*flags, f"--rate={runs['peak']['throughput'] / 3}")
    if failures := [run["messages"] for run in runs.values() if run["failed"]]:
        raise JobError(f"requests failed: {failures}")
    return {} if machine.rehearsal else runs | {"policy": json.loads(stored.read_text())}


def serving(machine: Machine) -> dict[str, Item]:
    def run(job: Callable[[Machine, Shell], Record], shell: Shell) -> Record:
        try:
            return job(machine, shell)
        except (OSError, RuntimeError, ValueError) as error:
            raise JobError(f"the server or the load generator failed: {error}") from None

    return {
        "outputs": Item(Round.LARGE_BATCH, partial(run, check_outputs)),
        "policies": Item(Round.TUNED, partial(run, measure)),
    }
