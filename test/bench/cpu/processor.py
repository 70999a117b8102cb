"""What this machine's processor is called, and the most arithmetic that it can do."""

import subprocess
from pathlib import Path


def get_name() -> str:
    """A virtual machine may give only a brand, so the family and model follow it."""
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    pairs = (line.partition(":") for line in first.splitlines())
    fields = {key.strip(): value.strip() for key, _, value in pairs}
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


class PeakProbe:
    """Keeps the best rate for each number of threads, since other work can only lower one."""

    def __init__(self, scratch: Path) -> None:
        self.program = scratch / "fma-peak"
        self.gflops: dict[int, float] = {}
        flags = ["-O2", "-march=native", "-mprefer-vector-width=512", "-pthread"]
        source = Path(__file__).with_name("fma-peak.c")
        subprocess.run(["clang", *flags, str(source), "-o", str(self.program)], check=True)

    def measure(self, threads: int) -> None:
        rate = float(subprocess.check_output([self.program, str(threads)]))
        self.gflops[threads] = max(rate, self.gflops.get(threads, 0))
