"""The one stopwatch that times every entrant, and the CPU that stands in for it in a rehearsal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

DTYPES = {"f16": torch.float16, "f32": torch.float32}

Launch = Callable[[], object]
Work = Callable[[], Sequence[torch.Tensor]]


@dataclass(frozen=True)
class Entry:
    """What enqueues a whole run on the current stream, and the tensors that each run overwrites."""

    launch: Launch
    outputs: Sequence[torch.Tensor]
    # Anything that a reader of its time should know.
    note: str = ""


@dataclass(frozen=True)
class Timing:
    median_ms: float | None
    p99_ms: float | None


class Gpu:
    name = "cuda"
    weft_name = "cuda"
    is_rehearsal = False

    WARM_UP_RUNS, RUNS = 20, 100
    # Half a millisecond or more, which is longer than Python takes to enqueue a run.
    LEAD_CYCLES = 10**6

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise SystemExit("PyTorch finds no GPU. Check nvidia-smi, or do without by --rehearse.")
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        # The default stream can be neither captured nor handed to ONNX Runtime.
        torch.cuda.set_stream(torch.cuda.Stream())
        self.stream = torch.cuda.current_stream().cuda_stream

    def capture(self, work: Work) -> Entry:
        """Makes one CUDA graph of `work`, once that has compiled and tuned whatever it will."""
        for _ in range(3):
            work()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            outputs = work()
        return Entry(graph.replay, outputs)

    def time(self, launch: Launch) -> Timing:
        """Puts a pair of events around each run. A kernel that idles leads them, so that the run is
        enqueued before the first event passes, and no entrant is charged for Python."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        times = []
        for _ in range(self.WARM_UP_RUNS + self.RUNS):
            torch.cuda._sleep(self.LEAD_CYCLES)
            start.record()
            launch()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end))
        times = sorted(times[self.WARM_UP_RUNS :])
        return Timing(times[self.RUNS // 2 - 1], times[self.RUNS * 99 // 100 - 1])


class Cpu:
    """Runs everything once, to check it, and has no clock."""

    name = "cpu"
    weft_name = "emulator"
    is_rehearsal = True
    stream = 0

    def capture(self, work: Work) -> Entry:
        outputs = work()
        return Entry(
            lambda: [o.copy_(new) for o, new in zip(outputs, work(), strict=True)], outputs
        )

    def time(self, launch: Launch) -> Timing:
        launch()
        return Timing(None, None)


Device = Gpu | Cpu
