"""Runs clang-tidy on every file that the build compiles, and remembers which were clean.

A file is checked again only when its command, its text, a header that it includes or the
configuration has changed. Ninja knows the headers, so build first.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
TOOLCHAIN = Path(os.environ["WEFT_TOOLCHAIN"])
CLEAN = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "weft" / "tidy"
CONFIGURATION = [ROOT / ".clang-tidy", ROOT / "environment.yml", ROOT / ".ci" / "tidy.yml"]
TIDY = TOOLCHAIN / "tidy" / "bin" / "clang-tidy"
DATABASE = BUILD / "tidy" / "compile_commands.json"


def write_database() -> list[dict[str, str]]:
    """The build's commands, with a precompiled header of clang-tidy's own version."""
    text = (BUILD / DATABASE.name).read_text().replace(".hxx.pch", ".hxx.tidy.pch")
    DATABASE.parent.mkdir(exist_ok=True)
    DATABASE.write_text(text)
    entries: list[dict[str, str]] = json.loads(text)
    [header] = [entry for entry in entries if "-emit-pch" in entry["command"]]
    compiler, *arguments = shlex.split(header["command"])
    # It must find the same system headers as the build's compiler, which clang-tidy poses as.
    home = Path(compiler).parent
    disguise = [f"--config-system-dir={home}", "-ccc-install-dir", str(home)]
    subprocess.run([TIDY.with_name("clang++-22"), *disguise, *arguments], cwd=BUILD, check=True)
    return entries


def own_dependencies(object_file: str) -> list[Path]:
    """What an object was made from, less the toolchain, for which environment.yml stands."""
    listing = subprocess.check_output(["ninja", "-C", BUILD, "-t", "deps", object_file], text=True)
    paths = {(BUILD / line.strip()).resolve() for line in listing.splitlines()[1:] if line}
    if not paths:
        sys.exit(f"{object_file} has not been built")
    return sorted(path for path in paths if not path.is_relative_to(TOOLCHAIN.resolve()))


def check(entry: dict[str, str]) -> bool:
    command = entry["command"].replace(str(TOOLCHAIN), "").replace(str(ROOT), "")
    digest = hashlib.sha256(command.encode())
    inputs = own_dependencies(os.path.relpath(BUILD / entry["output"], BUILD))
    for path in [*CONFIGURATION, *inputs]:
        digest.update(path.read_bytes())
    stamp = CLEAN / digest.hexdigest()
    if stamp.exists():
        return True

    result = subprocess.run(
        [TIDY, "--quiet", "-p", DATABASE.parent, entry["file"]],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    CLEAN.mkdir(parents=True, exist_ok=True)
    entries = write_database()
    sources = [entry for entry in entries if not Path(entry["file"]).is_relative_to(BUILD)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = sum(pool.map(check, sources))
    print(f"clang-tidy: {clean} of {len(sources)} files are clean")
    return 0 if clean == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
