# lit defines `config`.
# ruff: noqa: F821
import os
from pathlib import Path

import lit.formats

build = Path(config.weft_build)

config.name = "Weft"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test", ".onnxtxt"]
config.excludes = ["Inputs", "unit", "bench", "models"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), str(Path(config.weft_filecheck).parent), os.environ["PATH"]]
)
config.environment["WEFT_CACHE_DIR"] = str(build / "test" / "kernel-cache")
# `%verify-each-level MODEL FLAG...` runs `weft verify` on the emulator and the CPU, at every fusion
# level. $DEVICES names others.
config.substitutions.append(
    (
        "%verify-each-level",
        "sh -ec 'for level in none horizontal vertical merge reuse auto; "
        "do for device in ${DEVICES:-emulator cpu}; "
        """do weft verify --device $device --fusion $level "$@"; done; done' sh""",
    )
)
