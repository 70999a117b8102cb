"""Makes docs/performance.md, and a chart for each card, from processors' and cards' results."""

import argparse
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean

import chart
from cpu import report
from jobs import Record

RESULTS = Path(__file__).resolve().parent / "results"
DOCS = RESULTS.parents[2] / "docs"

WEFTS = {"weft": "Weft", "weft_tuned": "Weft, tuned"}
PEERS = {
    "pytorch_cuda_graph": "PyTorch CUDA graph",
    "torch_compile": "torch.compile",
    "tensorrt": "TensorRT",
    "onnxruntime_cuda": "ONNX Runtime",
}
LIBRARIES = {"cublas": "cuBLAS", "cudnn": "cuDNN", "flash_attention": "FlashAttention"}
NAMES = WEFTS | PEERS | LIBRARIES
# Weft's are blue, and the rest can be told from them without seeing red or green.
COLOURS = ["#56b4e9", "#0072b2", "#999999", "#e69f00", "#009e73", "#cc79a7"]

INTRODUCTION = """\
# Performance

<!-- test/bench/performance.py writes this page from test/bench/results/. -->

## On a CPU

```
./dev bench cpu                                  # eight models, on 1 and 2 threads
./dev bench cpu resnet50 --threads 2 --quick     # a few seconds of timing
./dev bench cpu --engines weft,ort
./dev bench cpu --target cpu-avx2                # holds Weft and OpenVINO to AVX2
./dev bench cpu --record                         # adds this processor to this page
```

Weft races ONNX Runtime and OpenVINO on [the full-size models](models.md#full-size-models) and the
published MiniLM, in f32 at batch 1, with every size fixed. The results go to `build/bench`, and
with `--record` to `test/bench/results`. The command fails if Weft fails or its outputs are wrong.
A peer's failure and a missed goal are only reported.

| Engine | How it runs |
|---|---|
| Weft | `weft compile --target cpu`, then `weft_run` |
| ONNX Runtime | All graph optimisations, N intra-op threads and I/O binding. It cannot be held to an instruction set |
| OpenVINO | The latency hint and N threads, on shared tensors. Its precision is f32, with dynamic quantisation off, and a layer in bf16 or f16 fails it. `ONEDNN_MAX_CPU_ISA` holds it to `--target`, except for the matrix products that it leaves to MLAS |

Each engine has a fresh process, where one Python loop times runs on arrays that are bound once.
The engines take turns of about 0.3 s for six rounds. A turn starts with a warm-up, and ends when
the engine's threads have stopped spinning. After each, the outputs must be within 1e-4 by relative
norm of those of the unoptimised graph.

| Column | Meaning |
|---|---|
| ms | The median of all timed runs |
| vs | The peer's time over Weft's. The geometric mean leaves out `mmoe`, whose time is mostly the call |
| % peak | The multiply-adds of the graph's contractions, over what N threads of independent FMAs on the widest vectors do in that time. Winograd's convolution does fewer, and can pass 100% |
| MB | The process's peak resident memory over loading and all runs, with Python and NumPy, on the most threads |
| Load ms | `weft_model_open` and `weft_context_create` from the page cache: the median of three fresh processes |
| Compile s | The wall time of `weft compile`, with an empty cache |
"""  # noqa: E501
NO_PROCESSOR = "No processor's results are recorded.\n"
GPU_INTRODUCTION = """\
## On a GPU

[The GPU kit](gpu-kit.md) races Weft against its peers, and its page gives the rules. To add a card:

```
./dev bench gpu shapes                           # or run the kit on another machine
mkdir -p test/bench/results
cp build/bench/BUILD/CARD.json test/bench/results/
./dev exec python test/bench/performance.py      # writes this page and its charts
```
"""
NO_CARD = """\
No card has measured anything. Weft's CUDA code has run only on its [emulator](emulator.md), which
has no clock, so Weft makes no claim about its speed on a GPU.
"""


def load(path: Path) -> Record:
    try:
        results = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: cannot read {path}: {error}") from None
    keys = results.keys() if isinstance(results, dict) else set()
    if {"quick", "processor", "models"} <= keys:
        if results["quick"]:
            raise SystemExit(f"error: {path} is from a quick race, which is too short to quote")
    elif not {"rehearsal", "card", "models"} <= keys:
        raise SystemExit(f"error: {path} is not a CARD.json from the GPU kit, nor a processor's")
    elif results["rehearsal"]:
        raise SystemExit(f"error: {path} is from a rehearsal, which measures nothing")
    return results


def get_times(row: Record) -> dict[str, float]:
    """Of the entrants that finished, in the order of `NAMES`."""
    times = {weft: row.get(f"{weft}_ms") for weft in WEFTS} | row["peers"]
    return {entrant: ms for entrant in NAMES if (ms := times.get(entrant)) is not None}


def get_speedup(row: Record, weft: str) -> float | None:
    times = get_times(row)
    return min(row["peers"].values()) / times[weft] if row["peers"] and weft in times else None


def join(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] + ["---:"] * (len(headings) - 1), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def tabulate(noun: str, rows: list[Record], unit_ms: float) -> str:
    """Has a column for each entrant that finished or failed somewhere."""

    def has_failed(row: Record, entrant: str) -> bool:
        return (
            entrant in row.get("failures", {}) or row.get("not_raced", {}).get(entrant) == "failed"
        )

    entrants = [e for e in NAMES if any(e in get_times(row) or has_failed(row, e) for row in rows)]
    wefts = [weft for weft in WEFTS if weft in entrants]

    def get_cells(row: Record) -> Iterator[str]:
        yield ", ".join(row[key] for key in ("name", "precision") if key in row)
        times = get_times(row)
        for entrant in entrants:
            if entrant in times:
                yield f"{times[entrant] / unit_ms:.4g}"
            else:
                yield "failed" if has_failed(row, entrant) else ""
        for weft in wefts:
            speedup = get_speedup(row, weft)
            yield f"{speedup:.2f}" if speedup else ""

    ratios = [NAMES[weft].replace("Weft", "Speed-up") for weft in wefts]
    return table(
        [noun, *map(NAMES.__getitem__, entrants), *ratios], map(list, map(get_cells, rows))
    )


def claim(noun: str, rows: list[Record]) -> Iterator[str]:
    """Names the peers that finished the rows that it counts, and no others."""
    for weft in WEFTS:
        counted = [(row, speedup) for row in rows if (speedup := get_speedup(row, weft))]
        if not counted:
            continue
        raced = {peer: sum(peer in row["peers"] for row, _ in counted) for peer in NAMES}
        peers = [
            NAMES[peer] + ("" if count == len(counted) else f" (on {count} of them)")
            for peer, count in raced.items()
            if count
        ]
        speedups = [speedup for _, speedup in counted]
        yield (
            f"- {NAMES[weft]}: a geometric mean speed-up of {geometric_mean(speedups):.2f} on "
            f"{len(counted)} {noun}{'s' * (len(counted) > 1)} against "
            f"{'the fastest of ' * (len(peers) > 1)}{join(peers)}. "
            f"It is slower on {sum(speedup < 1 for speedup in speedups) or 'none'}.\n"
        )


def split_by_batch(models: list[Record]) -> dict[str, list[Record]]:
    batches = sorted({model["batch"] for model in models})
    return {f"Batch {batch}": [m for m in models if m["batch"] == batch] for batch in batches}


def draw_models(card: Record) -> str:
    def name_times(model: Record) -> dict[str, float]:
        return {NAMES[entrant]: ms for entrant, ms in get_times(model).items()}

    panels = {
        heading: {model["name"]: name_times(model) for model in models if get_times(model)}
        for heading, models in split_by_batch(card["models"]).items()
    }
    drawn = {name for model in card["models"] for name in name_times(model)}
    colours = dict(zip((WEFTS | PEERS).values(), COLOURS, strict=True))
    legend = {name: colour for name, colour in colours.items() if name in drawn}
    title = f"{card['card']}: ms a run, each model on its own scale"
    return chart.draw(title, panels, legend)


def describe_card(card: Record, chart_name: str) -> Iterator[str]:
    yield f"### {card['card']}\n"
    yield (
        f"Revision `{card['revision']}`, beside PyTorch {card['torch']}. A speed-up is the fastest "
        "peer's time over Weft's.\nAn empty cell was not raced.\n"
    )
    if card["models"]:
        yield f"![The times of the tables below]({chart_name})\n"
    for heading, models in split_by_batch(card["models"]).items():
        yield f"#### {heading}, in ms\n"
        yield "".join(claim("model", models))
        yield tabulate("Model", models, unit_ms=1)
    if shapes := card.get("shapes"):
        yield "#### Single operators, in µs\n"
        yield "".join(claim("shape", shapes))
        yield tabulate("Shape", shapes, unit_ms=1e-3)


def describe_processor(results: Record) -> Iterator[str]:
    yield f"### {results['processor']}, for `{results['target']}`\n"
    yield f"{report.describe_setup(results)}\n"
    for title, (headings, *rows) in [*report.tabulate(results), ("Goals", report.judge(results))]:
        yield f"#### {title}\n"
        yield table(headings, rows)


def make_files(paths: Iterable[Path]) -> dict[str, str]:
    """The text of each file, by its name in docs/."""
    files, processors, cards = {}, list[str](), list[str]()
    for path in paths:
        results, chart_name = load(path), f"performance-{path.stem}.svg"
        if "processor" in results:
            processors += describe_processor(results)
            continue
        cards += filter(None, describe_card(results, chart_name))
        if results["models"]:
            files[chart_name] = draw_models(results)
    page = [INTRODUCTION, *(processors or [NO_PROCESSOR]), GPU_INTRODUCTION, *(cards or [NO_CARD])]
    return files | {"performance.md": "\n".join(page)}


def write_files(paths: Iterable[Path], docs: Path) -> None:
    files = make_files(paths)
    docs.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (docs / name).write_text(text, encoding="utf-8")
        print(f"Wrote {docs / name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("results", nargs="*", type=Path, help="the default is every file of test/bench/results")
    add("--docs", type=Path, default=DOCS, help="the folder to write to")
    options = parser.parse_args()
    write_files(options.results or sorted(RESULTS.glob("*.json")), options.docs)


if __name__ == "__main__":
    main()
