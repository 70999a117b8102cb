"""Prints a model in ONNX's text form, with seeded values for each weight written as `name = ?`."""

import math
import random
import re
import sys
from pathlib import Path


def fill(weight: re.Match[str]) -> str:
    count = math.prod(int(extent) for extent in weight[2].split(","))
    values = ", ".join(f"{random.uniform(-0.2, 0.2):.3f}" for _ in range(count))
    return f"{weight[1]} = {{{values}}}"


random.seed(0)
print(re.sub(r"(float\[([\d,]+)\] \w+) = \?", fill, Path(sys.argv[1]).read_text()))
