"""Measures weft-serve with weft-load, and writes serve.json and its charts.

The two share the machine. A simulated device sleeps for its latency, so those figures are of the
server, and of no card.
"""

import argparse
import json
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chart
from harness import BUILD, INPUTS, PROGRAMS, Server, add_model, finish_load, start_load

Result = dict[str, Any]
COLOURS = ["#1f5fbf", "#d9480f", "#2b8a3e", "#862e9c", "#5c636a", "#e0a800"]
# GoogLeNet on a Tesla P4, from arXiv 2301.12865: ms and mJ for a row, and for a batch.
LATENCY, ENERGY, MAX_BATCH = (0.3051, 1.052), (19.90, 19.60), 32


def join(values: Any) -> str:
    return ",".join(map(str, values))


class BareResponder(socketserver.BaseRequestHandler):
    """Answers whatever it reads, without parsing it. A small request arrives in one piece."""

    def handle(self) -> None:
        while self.request.recv(4096):
            self.request.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")


class Suite:
    def __init__(self, scratch: Path, options: argparse.Namespace) -> None:
        self.scratch, self.options = scratch, options
        self.timing = [f"--seconds={options.seconds}"]
        self.missed: list[str] = []

    def stock(self, name: str, max_batch: int) -> Path:
        """A repository of one model, which doubles four numbers."""
        model = INPUTS / "twice.onnxtxt"
        add_model(self.scratch / name, "twice", model, f"max_batch_size: {max_batch}")
        return self.scratch / name

    def judge(self, claim: str, holds: bool) -> None:
        print(f"{'ok    ' if holds else 'MISSED'} {claim}")
        if not holds:
            self.missed.append(claim)

    def draw(self, name: str, title: str, panels: dict[str, chart.Curves], across: str) -> None:
        colours = dict(zip(next(iter(panels.values())), COLOURS, strict=False))
        svg = chart.draw_curves(title, panels, colours, across)
        (self.options.out / f"{name}.svg").write_text(svg)

    def draw_latencies(self, name: str, title: str, sweeps: dict[str, list[Result]]) -> None:
        panels: dict[str, chart.Curves] = {
            f"p{percent}, ms": {
                label: [(run["throughput"], run[f"p{percent}_ms"]) for run in runs]
                for label, runs in sweeps.items()
            }
            for percent in (50, 95, 99)
        }
        self.draw(name, title, panels, "requests served a second")

    def overhead(self) -> Result:
        """The model takes a microsecond. The peer has only the loopback and the generator."""
        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), BareResponder) as peer:
            threading.Thread(target=peer.serve_forever).start()
            address = f"127.0.0.1:{peer.server_address[1]}"
            [floor] = finish_load(start_load(address, "twice", "--rate=1000", *self.timing))
            peer.shutdown()
        with Server(self.stock("overhead", 8), "--device=cpu", "--policy=greedy") as server:
            flags = ["--rate=1000,5000,10000", *self.timing]
            sweeps = {way: server.load("twice", *flags, protocol=way) for way in ("http", "grpc")}
            peaks = {
                way: server.load("twice", "--concurrency=64", *self.timing, protocol=way)[0]
                for way in sweeps
            }
        for way, runs in sweeps.items():
            for run in [*runs, peaks[way]]:
                latencies = ", ".join(f"p{p} {run[f'p{p}_ms']:.3f}" for p in (50, 95, 99))
                print(f"       {way}, {run['arrivals']}, {run['throughput']:.0f}/s: {latencies} ms")
        slow, _, fast = sweeps["http"]
        added = slow["p50_ms"] - floor["p50_ms"]
        self.judge(
            f"HTTP at 1,000 a second adds {added:.3f} ms to a bare responder's p50 of "
            f"{floor['p50_ms']:.3f}, and takes {slow['p50_ms'] / floor['p50_ms']:.2f} times that",
            added < 0.3,
        )
        self.judge(
            f"HTTP at 10,000 a second: {fast['succeeded']} of {fast['sent']} served",
            fast["succeeded"] == fast["sent"] and fast["throughput"] > 9900,
        )
        self.draw_latencies("overhead", "A trivial model over loopback", sweeps)
        parts = {
            way: {f"{run['rate']:g} a second": run["server_ms"] for run in runs}
            for way, runs in sweeps.items()
        }
        colours = dict(zip(slow["server_ms"], COLOURS, strict=True))
        svg = chart.draw("Mean ms in each part of the server", parts, colours)
        (self.options.out / "parts.svg").write_text(svg)
        return {"open_loop": sweeps, "closed_loop": peaks, "bare_responder": floor}

    def scaling(self) -> Result:
        repository, runs = self.stock("scaling", 1), {}
        for count in (1, 2, 4, 8):
            devices = join(f"simulated:{index}" for index in range(count))
            with Server(repository, "--device", devices, "--simulated-latency=2,0") as server:
                [runs[count]] = server.load("twice", f"--concurrency={8 * count}", *self.timing)
        rates = {count: run["throughput"] for count, run in runs.items()}
        print("      ", ", ".join(f"{count}: {rate:.0f}/s" for count, rate in rates.items()))
        ratio = rates[8] / rates[1]
        self.judge(f"8 simulated devices serve {ratio:.2f} times as many as one", ratio >= 7.6)
        curves = {"ideal": [(n, n * rates[1]) for n in rates], "served": list(rates.items())}
        self.draw("scaling", "Simulated devices of 2 ms", {"requests a second": curves}, "devices")
        return {str(count): run for count, run in runs.items()}

    def overload(self) -> Result:
        """Two devices of 2 ms serve 1,000 a second, and are offered 2,000."""
        flags = ["--device=simulated:0,simulated:1", "--simulated-latency=2,0", "--max-queue=64"]
        results = {}
        for way in ("http", "grpc"):
            with Server(self.stock("overload", 1), *flags) as server:
                seconds = f"--seconds={3 * self.options.seconds}"
                address = getattr(server, way)
                load = start_load(address, "twice", "--protocol", way, "--rate=2000", seconds)
                sizes, queues = [], []
                while load.poll() is None:
                    sizes.append(server.read_resident_bytes())
                    queues.append(server.read_metric("nv_inference_pending_request_count"))
                    time.sleep(0.25)
                [run] = finish_load(load)
            results[way] = run | {"resident_bytes": sizes, "queued": queues}
            early, late = sizes[len(sizes) // 4], max(sizes)
            self.judge(
                f"{way} at twice the capacity: {run['throughput']:.0f}/s served at p99 "
                f"{run['p99_ms']:.0f} ms; {run['refused']} refused at p50 "
                f"{run['refusal_p50_ms']:.2f} and p99 {run['refusal_p99_ms']:.2f} ms; at most "
                f"{max(queues):.0f} queued; {early / 1e6:.1f} MB, then at most {late / 1e6:.1f}",
                run["failed"] == 0
                and run["refusal_p99_ms"] < run["p50_ms"] / 2
                and max(queues) <= 64
                and late < 1.05 * early,
            )
        return results

    def policies(self) -> Result:
        """The paper's card, simulated. Its power is worked out from the batches that ran."""
        repository = self.stock("policies", MAX_BATCH)
        profile = [f"--latency={join(LATENCY)}", f"--energy={join(ENERGY)}"]
        solve = [str(PROGRAMS / "weft"), "policy", *profile, f"--max-batch={MAX_BATCH}"]
        output = ["--power-weight=1", "-o", str(repository / "twice" / "1" / "policy.json")]
        subprocess.run([*solve, *output], check=True, stdout=subprocess.DEVNULL)
        capacity = 1e3 * MAX_BATCH / (LATENCY[0] * MAX_BATCH + LATENCY[1])
        rates = f"--rate={join(load * capacity for load in (0.1, 0.4, 0.7))}"
        device = ["--device=simulated", f"--simulated-latency={join(LATENCY)}"]
        sweeps, bursts = {}, {}
        for policy in ("smdp", "greedy", "timeout", "fixed"):
            with Server(repository, *device, f"--policy={policy}") as server:
                sweeps[policy] = server.load("twice", rates, "--warm-up=3", *self.timing)
                flags = [f"--rate={0.4 * capacity}", "--burst=16", *self.timing]
                [bursts[policy]] = server.load("twice", *flags)
            for run in [*sweeps[policy], bursts[policy]]:
                energy_mj = ENERGY[0] + ENERGY[1] / run["mean_batch"]
                run["modelled_power_w"] = energy_mj * run["throughput"] / 1e3
                print(
                    f"       {policy}, {run['arrivals']} at load {run['rate'] / capacity:.1f}: "
                    f"p50 {run['p50_ms']:.1f} ms, p99 {run['p99_ms']:.1f} ms, batches of "
                    f"{run['mean_batch']:.1f}, {run['modelled_power_w']:.1f} W modelled"
                )
        self.draw_latencies("policies", "Policies on a simulated Tesla P4", sweeps)
        return {"poisson": sweeps, "bursts": bursts}

    def model(self) -> Result:
        """The user's model, on the first 1, 2, 4, ... of the user's devices."""
        devices, sweeps = self.options.device.split(","), {}
        counts = {min(2**power, len(devices)) for power in range(len(devices).bit_length() + 1)}
        for count in sorted(counts):
            with Server(self.options.repository, "--device", join(devices[:count])) as server:
                flags = [self.options.model, "--metrics", server.metrics, *self.timing]
                flags += [f"--shape={shape}" for shape in self.options.shape]
                [peak] = server.load(*flags, f"--concurrency={64 * count}")
                rates = join(share * peak["throughput"] for share in (0.1, 0.3, 0.5, 0.7, 0.9))
                sweeps[join(devices[:count])] = [*server.load(*flags, f"--rate={rates}"), peak]
            print(f"       {join(devices[:count])}: at most {peak['throughput']:.1f} a second")
        self.draw_latencies("model", self.options.model, sweeps)
        return sweeps


PARTS: dict[str, Callable[[Suite], Result]] = {
    part.__name__: part for part in (Suite.overhead, Suite.scaling, Suite.overload, Suite.policies)
}


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench serve", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="by default, all")
    parser.add_argument("--seconds", type=float, default=10, help="of each run")
    parser.add_argument("--out", type=Path, default=BUILD / "bench" / "serve")
    own = parser.add_argument_group("a model of your own, instead")
    own.add_argument("--repository", type=Path)
    own.add_argument("--model")
    own.add_argument("--device", default="cuda:0", help="a list, as weft-serve takes it")
    own.add_argument("--shape", action="append", default=[], metavar="NAME=1x384")
    options = parser.parse_args()
    if bool(options.repository) != bool(options.model):
        parser.error("--repository and --model go together")
    options.out.mkdir(parents=True, exist_ok=True)

    chosen = {name: PARTS[name] for name in options.part or PARTS}
    with tempfile.TemporaryDirectory() as scratch:
        suite = Suite(Path(scratch), options)
        results = {
            name: part(suite)
            for name, part in ({"model": Suite.model} if options.model else chosen).items()
        }
    (options.out / "serve.json").write_text(json.dumps(results, indent=2) + "\n")
    print(f"wrote {options.out}")
    return 1 if suite.missed else 0


if __name__ == "__main__":
    sys.exit(main())
