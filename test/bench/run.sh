#!/usr/bin/env bash
# The GPU kit's entry point, packed as gpu-kit/run. It uses the python3 on PATH.
set -euo pipefail

kit=$(cd "$(dirname "$0")" && pwd -P)
export PYTHONPATH=$kit/lib/python:$kit/test/bench:$kit/test/models:$kit/test/Serving${PYTHONPATH:+:$PYTHONPATH}
exec python3 -u "$kit/test/bench/kit.py" "$@"
