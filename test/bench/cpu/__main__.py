"""Races Weft against ONNX Runtime and OpenVINO on this machine's processor, in f32 at batch 1.

Exit status: 1 if Weft fails or its outputs are wrong, and 2 for a usage error. A peer's failure
and a missed goal are only reported.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import performance
from jobs import Record, write_json
from measure import CommandError

from . import processor, race, report
from .engines import BUILD, ENGINES, ONEDNN_LIMITS
from .worker import EngineError

THREADS = [1, 2]
PACKAGES = {"ort": "onnxruntime", "openvino": "openvino"}


def parse_engines(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(ENGINES):
        raise argparse.ArgumentTypeError(f"no engine is called '{min(unknown)}'")
    return [engine for engine in ENGINES if engine in text.split(",")]


def parse_threads(text: str) -> list[int]:
    cores = len(os.sched_getaffinity(0))
    if not all(count.isdecimal() and 1 <= int(count) <= cores for count in text.split(",")):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of numbers from 1 to {cores}")
    return sorted(set(map(int, text.split(","))))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench cpu", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help=f"{', '.join(report.MODELS)}; all by default")
    add("--threads", type=parse_threads, default=THREADS, metavar="N,...", help="default: 1,2")
    add("--engines", type=parse_engines, default=",".join(ENGINES), help="default: %(default)s")
    add("--target", choices=ONEDNN_LIMITS, default="cpu", help="Weft's; it holds OpenVINO too")
    add("--quick", action="store_true", help="time briefly, and leave out memory and loading")
    add("--record", action="store_true", help="keep the results, and make docs/performance.md")
    options = parser.parse_intermixed_args()
    if unknown := set(options.models) - set(report.MODELS):
        parser.error(f"no model is called '{min(unknown)}'; choose from {', '.join(report.MODELS)}")
    is_partial = options.quick or options.models or options.engines != list(ENGINES)
    if options.record and (is_partial or report.GOAL_THREADS not in options.threads):
        parser.error("--record takes the whole race: no MODEL, --engines or --quick, and 2 threads")
    options.models = list(dict.fromkeys(options.models)) or report.MODELS
    return options


def export_missing(names: list[str]) -> None:
    if missing := [name for name in names if not (BUILD / "models" / name).exists()]:
        command = [sys.executable, "-m", "export", str(BUILD / "models"), *missing]
        if subprocess.run(command, check=False).returncode != 0:
            raise SystemExit(f"error: cannot export {', '.join(missing)}")


def measure_model(
    model: race.Model, probe: processor.PeakProbe, options: argparse.Namespace
) -> Iterator[Record]:
    compile_s = load_ms = None
    unready = {}
    if "weft" in options.engines:
        try:
            compile_s = model.compile()
            load_ms = None if options.quick else model.time_load(max(options.threads))
        except (CommandError, EngineError) as error:
            unready["weft"] = str(error)
    engines = [engine for engine in options.engines if engine not in unready]
    schedule = race.QUICK if options.quick else race.FULL
    for threads in options.threads:
        probe.measure(threads)
        results, failures = race.race(model, engines, threads, schedule)
        times = {engine: result["median_ms"] for engine, result in results.items()}
        yield {
            "name": model.name,
            "batch": 1,
            "threads": threads,
            "weft_ms": times.pop("weft", None),
            "peers": times,
            "multiply_adds": model.multiply_adds,
            "compile_s": compile_s,
            "load_ms": load_ms,
            "engines": results,
            "failures": unready | failures,
        }


def print_progress(row: Record) -> None:
    heat = f"{row['name']} on {row['threads']} thread{'s' * (row['threads'] > 1)}"
    figures = [
        f"{engine} {result['median_ms']:.4g} ms" for engine, result in row["engines"].items()
    ]
    if row["compile_s"]:
        figures.append(f"compiled in {row['compile_s']:.1f} s")
    print(f"{heat}: {', '.join(figures)}")
    for engine, why in row["failures"].items():
        print(f"FAILED {engine}, {heat}: {why}")


def measure(options: argparse.Namespace) -> Record:
    describe = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
    setup = {
        "processor": processor.get_name(),
        "revision": subprocess.check_output(describe, text=True).strip(),
        "versions": {peer: version(PACKAGES[peer]) for peer in options.engines if peer in PACKAGES},
        "target": options.target,
        "quick": options.quick,
    }
    rows = []
    with tempfile.TemporaryDirectory(dir=BUILD) as programs:
        probe = processor.PeakProbe(Path(programs))
        for name in options.models:
            with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
                model = race.Model(BUILD / "models" / name, Path(scratch), options.target)
                for row in measure_model(model, probe, options):
                    print_progress(row)
                    rows.append(row)
    return setup | {"peak_gflops": probe.gflops, "models": rows}


def print_table(title: str, table: report.Table, align: str) -> None:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print(f"\n{title}")
    for label, *cells in table:
        padded = (f"{cell:{align}{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        print("  ".join([label.ljust(widths[0]), *padded]).rstrip())


def save(results: Record, folder: Path) -> None:
    words = re.findall(r"\w+", f"{results['target']} {results['processor']}".lower())
    path = folder / f"{'-'.join(words)}{'-quick' * results['quick']}.json"
    folder.mkdir(parents=True, exist_ok=True)
    write_json(path, results)
    print(f"Wrote {path}")


def main() -> int:
    options = parse_options()
    export_missing(options.models)
    results = measure(options)

    print(f"\n{results['processor']}. {report.describe_setup(results)}")
    for title, table in report.tabulate(results):
        print_table(title, table, ">")
    if "weft" in options.engines and not options.quick:
        print_table("Goals", report.judge(results), "<")
    print()
    save(results, BUILD / "bench")
    if failed := {row["name"] for row in results["models"] if "weft" in row["failures"]}:
        print(f"error: Weft failed on {', '.join(sorted(failed))}", file=sys.stderr)
        return 1
    if options.record:
        save(results, performance.RESULTS)
        performance.write_files(sorted(performance.RESULTS.glob("*.json")), performance.DOCS)
    return 0


if __name__ == "__main__":
    sys.exit(main())
