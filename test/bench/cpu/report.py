"""From a processor's results to ratios, tables and verdicts on the goals.

The results' `models` has a row for each model and number of threads.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import geometric_mean

from jobs import Record

# A table's first row is its headings.
Table = list[list[str]]

MODELS = ["bert", "resnext101", "lstm", "efficientnet", "swin", "mmoe", "resnet50", "minilm"]
# Its time is mostly that of a call from Python, so no mean counts it.
TINY = "mmoe"
NAMES = {"weft": "Weft", "ort": "ONNX Runtime", "openvino": "OpenVINO"}
PEERS = ["ort", "openvino"]
MB = 10**6

GOAL_THREADS = 2
MIN_SPEEDUP = 0.9
MIN_MEAN_SPEEDUPS = {"ort": 1.2, "openvino": 1.0}
MAX_LOAD_MS = {"bert": 100}
MAX_COMPILE_S = {"bert": 30, "resnet50": 30}


def get_figure(row: Record, engine: str, key: str) -> float | None:
    return row["engines"].get(engine, {}).get(key)


def divide(dividend: float | None, divisor: float | None) -> float | None:
    return None if dividend is None or divisor is None else dividend / divisor


def get_speedup(row: Record, peer: str) -> float | None:
    return divide(get_figure(row, peer, "median_ms"), get_figure(row, "weft", "median_ms"))


def get_mean_speedup(rows: Sequence[Record], peer: str) -> float | None:
    """None unless every row that counts has both times: a failure must not improve a mean."""
    speedups = [get_speedup(row, peer) for row in rows if row["name"] != TINY]
    return geometric_mean(filter(None, speedups)) if speedups and all(speedups) else None


def get_peak_share(row: Record, engine: str, peak_gflops: float) -> float | None:
    least_ms = 2 * row["multiply_adds"] / peak_gflops / 1e6
    return divide(least_ms, get_figure(row, engine, "median_ms"))


def get_rows(results: Record, threads: int) -> list[Record]:
    return [row for row in results["models"] if row["threads"] == threads]


def show(figure: float | None, form: str) -> str:
    return "" if figure is None else format(figure, form)


def show_time(row: Record, engine: str) -> str:
    is_failed = engine in row["failures"]
    return "failed" if is_failed else show(get_figure(row, engine, "median_ms"), ".4g")


def drop_empty_columns(table: Table) -> Table:
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def tabulate_times(rows: Sequence[Record], peak_gflops: float) -> Table:
    times, shares = ([f"{name} {unit}" for name in NAMES.values()] for unit in ("ms", "% peak"))
    table = [["Model", *times, *(f"vs {NAMES[peer]}" for peer in PEERS), *shares]]
    table += [
        [
            row["name"],
            *(show_time(row, engine) for engine in NAMES),
            *(show(get_speedup(row, peer), ".2f") for peer in PEERS),
            *(show(get_peak_share(row, engine, peak_gflops), ".0%") for engine in NAMES),
        ]
        for row in rows
    ]
    means, blanks = [show(get_mean_speedup(rows, p), ".2f") for p in PEERS], [""] * len(NAMES)
    if any(means):
        table.append(["Geometric mean", *blanks, *means, *blanks])
    return drop_empty_columns(table)


def tabulate_costs(rows: Sequence[Record]) -> Table:
    table = [["Model", *(f"{name} MB" for name in NAMES.values()), "Load ms", "Compile s"]]
    table += [
        [
            row["name"],
            *(show(divide(get_figure(row, e, "peak_bytes"), MB), ".0f") for e in NAMES),
            *(show(row[key], ".1f") for key in ("load_ms", "compile_s")),
        ]
        for row in rows
    ]
    return drop_empty_columns(table)


def tabulate(results: Record) -> Iterator[tuple[str, Table]]:
    """Each table, with its title."""
    peaks = {int(threads): gflops for threads, gflops in results["peak_gflops"].items()}
    for threads, gflops in peaks.items():
        title = f"{threads} thread{'s' * (threads > 1)}, with a peak of {gflops:.0f} GFLOP/s"
        yield title, tabulate_times(get_rows(results, threads), gflops)
    if not results["quick"]:
        yield "Peak memory, loading and compiling", tabulate_costs(get_rows(results, max(peaks)))


def judge_each(
    figures: Mapping[str, float | None],
    limits: Mapping[str, float],
    holds: Callable[[float, float], bool],
    form: str,
) -> list[str]:
    """One model can miss a goal, but only all of them can meet it."""
    known = {name: figure for name in limits if (figure := figures.get(name)) is not None}
    missed = {name: figure for name, figure in known.items() if not holds(figure, limits[name])}
    verdict = "missed" if missed else "holds" if len(known) == len(limits) else "not judged"
    return [", ".join(f"{name} {x:{form}}" for name, x in (missed or known).items()), verdict]


def judge(results: Record) -> Table:
    """Where a goal is missed, its figures are those that miss it."""
    rows = {row["name"]: row for row in get_rows(results, GOAL_THREADS)}
    table = [[f"Goal, on {GOAL_THREADS} threads", "Figures", "Verdict"]]

    speedups = {name: get_speedup(row, "ort") for name, row in rows.items()}
    cells = judge_each(speedups, dict.fromkeys(MODELS, MIN_SPEEDUP), operator.ge, ".2f")
    table.append([f"No model under {MIN_SPEEDUP} times ONNX Runtime's speed", *cells])

    is_whole = rows.keys() >= set(MODELS) - {TINY}
    for peer, least in MIN_MEAN_SPEEDUPS.items():
        mean = get_mean_speedup(list(rows.values()), peer) if is_whole else None
        cells = judge_each({"mean": mean}, {"mean": least}, operator.ge, ".3f")
        table.append([f"A geometric mean of at least {least} times {NAMES[peer]}'s", *cells])

    shares = {
        name: divide(get_figure(row, "weft", "peak_bytes"), get_figure(row, "ort", "peak_bytes"))
        for name, row in rows.items()
    }
    cells = judge_each(shares, dict.fromkeys(MODELS, 1), operator.lt, ".0%")
    table.append(["Less memory than ONNX Runtime on each", *cells])

    for key, verb, unit, limits in (
        ("load_ms", "loads", "ms", MAX_LOAD_MS),
        ("compile_s", "compiles", "s", MAX_COMPILE_S),
    ):
        for name, limit in limits.items():
            figure = rows.get(name, {}).get(key)
            cells = judge_each({name: figure}, {name: limit}, operator.lt, ".1f")
            table.append([f"{name} {verb} in under {limit} {unit}", *cells])
    return table


def describe_setup(results: Record) -> str:
    """Says what was raced."""
    versions = [f"{NAMES[peer]} {version}" for peer, version in results["versions"].items()]
    variants = {
        r["engines"]["weft"]["variant"] for r in results["models"] if "weft" in r["engines"]
    }
    text = f"Revision `{results['revision']}`"
    if variants:
        text += f", running `{'`, `'.join(sorted(variants))}`"
    if versions:
        text += f", beside {' and '.join(versions)}"
    if results["target"] != "cpu":
        text += (
            f".\nOpenVINO is held to the instructions of `{results['target']}`, except for the "
            "matrix products that it leaves to MLAS.\nONNX Runtime cannot be held, and the peak "
            "is that of the widest vectors"
        )
    return text + "."
