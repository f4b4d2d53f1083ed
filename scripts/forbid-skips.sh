#!/usr/bin/env bash
# Fails if these logs show a skipped test, unless what it lacks is hardware or the corpus, which no script can install.
#   forbid-skips.sh LOG...
set -euo pipefail
# GoogleTest gives the reason on the line after its own.
if awk '/: Skipped$/ { getline; print } tolower($0) ~ /^skipped: /' "$@" |
  grep -Ev 'there is no (RDMA device|NUMA policy|corpus)|no usable GPU'; then
  echo "Tests were skipped for those reasons, and here they must run." >&2
  exit 1
fi
