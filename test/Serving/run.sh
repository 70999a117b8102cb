#!/usr/bin/env bash
# run.sh install | MODULE...: fetches the clients into ./packages, or runs some of the tests here.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd -P)
export PYTHONDONTWRITEBYTECODE=1 PIP_ROOT_USER_ACTION=ignore PYTHONPATH=$here:$PWD/packages

if [ "$1" = install ] && ! cmp -s "$here/requirements.txt" packages/requirements.txt; then
  rm -rf packages
  python3 -m pip install --quiet --retries 1 --target packages -r "$here/requirements.txt" &&
    cp "$here/requirements.txt" packages
fi
if [ ! -e packages/requirements.txt ]; then
  echo 'skipped: pip cannot install tritonclient'
  exit 77
fi
[ "$1" = install ] || exec python3 -m unittest "$@"
