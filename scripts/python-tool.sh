#!/usr/bin/env bash
# Runs a tool for Python packages, and first installs them all under BUILD if they are not there.
#   python-tool.sh BUILD pip|uv|auditwheel ARGUMENT...
set -euo pipefail
# A wheel is built for the Python that runs pip.
tools=$(realpath -m "$1/python-tools-$(python3 -c 'import sys; print(sys.implementation.cache_tag)')")
shift

mkdir -p "$tools"
(
  flock 9
  [[ ! -e $tools/complete ]] || exit 0
  python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check "uv>=0.9,<1" "auditwheel>=6.2,<7" "patchelf>=0.17"
  touch "$tools/complete"
) 9>"$tools.lock" >&2
PATH=$tools/bin:$PATH exec "$@"
