"""Tests and measures Weft on this machine's GPU.

A run stops within 8 minutes and saves each result as it comes. Run it again to go on.
Exit status: 0 if all passed, 1 if a job failed, 2 for a usage error, 3 if jobs remain.
"""

import argparse
import hashlib
import itertools
import os
import re
import shutil
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import budgets
import card
import checks
import serving
import timings
from jobs import JobError, Journal, OutOfTimeError, Record, Shell, run_jobs, write_json
from machine import CORES, KIT, WEFT, Item, Machine, Round, run_task

RUN_LIMIT_S = 450
PARTS = {
    "correctness": checks.correctness,
    "constants": timings.constants,
    "ceilings": timings.ceilings,
    "race": timings.race,
    "shapes": timings.shapes,
    "budgets": budgets.budgets,
    "serving": serving.serving,
    "sanitizer": checks.sanitizer,
}
# These run a job on each core. The others have the card to themselves, one job at a time.
UNTIMED_PARTS = {"correctness", "sanitizer"}
NVRTC = "libnvrtc.so.13"


def find_nvrtc() -> Path:
    """The folder of NVRTC, in a CUDA toolkit or else among the wheels that PyTorch installs."""
    toolkits = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(Path(nvcc).resolve().parents[1])
    folders = [toolkit / "lib64" for toolkit in toolkits]
    folders += [Path(packages, "nvidia", "cu13", "lib") for packages in sys.path]
    for folder in folders:
        if (folder / NVRTC).exists():
            return folder
    raise SystemExit(f"error: found no {NVRTC}; set CUDA_HOME to a CUDA 13 toolkit")


def environment(work: Path) -> dict[str, str]:
    # The rest of the toolkit stays off the path, where it would displace PyTorch's own cuBLAS.
    links = work / "nvrtc"
    shutil.rmtree(links, ignore_errors=True)
    links.mkdir(parents=True)
    for library in find_nvrtc().glob("libnvrtc*.so.13*"):
        (links / library.name).symlink_to(library.resolve())
    path = os.pathsep.join(filter(None, [str(links), os.environ.get("LD_LIBRARY_PATH")]))
    variables = os.environ | {
        "LD_LIBRARY_PATH": path,
        "WEFT_CACHE_DIR": str(work / "kernel-cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(work / "inductor-cache"),
    }
    # Where PyTorch was installed without bytecode, every job would take 10 s to compile it again.
    if (torch := find_spec("torch")) and torch.cached and not Path(torch.cached).exists():
        variables |= {"PYTHONPYCACHEPREFIX": str(work / "bytecode"), "PYTHONDONTWRITEBYTECODE": ""}
    return variables


def describe(shell: Shell, rehearsal: bool) -> Record:
    try:
        shell(WEFT, "--help")
        return run_task(shell, rehearsal, "describe")
    except JobError as error:
        raise SystemExit(f"error: {error}") from None
    except OutOfTimeError:
        raise SystemExit("error: time ran out before the first job; raise --seconds") from None


def open_journal(path: Path, rehearsal: bool, described: Record) -> Journal:
    binaries = sorted([*(KIT / "bin").iterdir(), *(KIT / "lib").glob("libweft*")])
    setup = {
        "rehearsal": rehearsal,
        "revision": (KIT / "REVISION").read_text().strip(),
        "build": hashlib.sha256(b"".join(path.read_bytes() for path in binaries)).hexdigest()[:16],
        **{key: described[key] for key in ("card", "target", "torch")},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    return Journal(path, setup)


def run_rounds(
    machine: Machine, pending: dict[str, dict[str, Item]], journal: Journal, shell: Shell
) -> None:
    with suppress(OutOfTimeError):
        for due, (part, items) in itertools.product(Round, pending.items()):
            if time.monotonic() >= shell.deadline:
                return
            items = {name: item for name, item in items.items() if item.round == due}
            machine.export({item.model for item in items.values() if item.model}, shell)
            jobs = {name: item.job for name, item in items.items()}
            run_jobs(jobs, journal, shell, workers=CORES if part in UNTIMED_PARTS else 1)


def write_card(machine: Machine, journal: Journal) -> None:
    """Gathers the measurements into CARD.json, beside the journal."""
    results = card.gather(machine, journal.outcomes)
    if not any(results.values()):
        return
    print(*card.summarize(results), sep="\n")
    name = "rehearsal" if machine.rehearsal else journal.setup["card"]
    path = journal.path.with_name(re.sub(r"\W+", "-", name.lower()) + ".json")
    write_json(path, journal.setup | results)
    print(f"Wrote {path}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all of them by default")
    add("--out", type=Path, default=Path("results"), help="where results go (default: results)")
    add("--rehearse", action="store_true", help="use the emulator, the CPU and small models")
    add("--only", default="", metavar="REGEX", help="only the jobs whose names hold a match")
    add("--retry", action="store_true", help="run failed jobs again")
    add("--seconds", type=int, default=RUN_LIMIT_S, help=f"stop sooner than after {RUN_LIMIT_S}")
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    if not 0 < options.seconds <= RUN_LIMIT_S:
        parser.error(f"--seconds must be from 1 to {RUN_LIMIT_S}")
    try:
        options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only takes a regular expression: {error}")
    return options


def main() -> int:
    start = time.monotonic()
    options = parse_options()
    work = KIT / "work" / ("rehearsal" if options.rehearse else "gpu")
    shell = Shell(environment(work), start + options.seconds)
    described = describe(shell, options.rehearse)
    prefix = "rehearsal-" if options.rehearse else ""
    tuning_record = options.out / f"{prefix}tuning.json"
    absent = described["absent"]
    machine = Machine(options.rehearse, work, described["target"], absent, tuning_record)
    tables = {
        part: {
            f"{part}: {name}": item
            for name, item in PARTS[part](machine).items()
            if options.only.search(name)
        }
        for part in options.parts or PARTS
    }
    journal = open_journal(options.out / f"{prefix}jobs.json", options.rehearse, described)
    banner = "REHEARSAL, which measures nothing" if machine.rehearsal else journal.setup["card"]
    print(banner)
    if "race" in tables:
        for peer, why in absent.items():
            print(f"{peer} is not raced: {why}")
    if not any(tables.values()):
        raise SystemExit(f"error: no job's name matches '{options.only.pattern}'")

    settled = journal.passed(journal.outcomes) if options.retry else journal.outcomes
    pending = {
        part: {name: item for name, item in items.items() if name not in settled}
        for part, items in tables.items()
    }
    run_rounds(machine, pending, journal, shell)

    print(f"\n{banner}")
    write_card(machine, journal)
    any_failed = any_left = False
    for part, jobs in tables.items():
        passed, failed = len(journal.passed(jobs)), journal.failed(jobs)
        left = len(jobs) - passed - len(failed)
        print(f"{part}: {passed} passed, {len(failed)} failed, {left} left", *failed, sep="\n  ")
        any_failed |= bool(failed)
        any_left |= left > 0
    if any_left:
        print("Time is up. Run the same command again to go on.")
        return 3
    return 1 if any_failed else 0


if __name__ == "__main__":
    sys.exit(main())
