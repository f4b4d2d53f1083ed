#!/usr/bin/env bash
# Checks format, lint and types, of the whole tree or of the files named. BUILD must have been configured with tests.
#   lint.sh BUILD [FILE...]
set -euo pipefail
build=$1
shift
mapfile -t files < <(git ls-files --cached --others --exclude-standard -- "$@")

# check PATTERN COMMAND... runs the command on the files that match.
check() {
  printf '%s\n' "${files[@]}" | { grep -E "$1" || true; } | xargs --no-run-if-empty "${@:2}"
}

# Since version 22 it passes over the system's headers, which makes it three times as fast.
tidy=$(command -v clang-tidy-22 || command -v clang-tidy)

tools=$build/lint-tools
if [[ ! -x $tools/bin/mypy ]]; then
  python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check ruff==0.14.0 mypy==1.18.2
fi

check '\.(c|h|cpp|hpp|cu|cuh)$' clang-format --dry-run --Werror
check '(\.sh|^\.ci/run)$' shellcheck
check '\.pyi?$' "$tools/bin/ruff" check --no-cache
check '\.pyi?$' "$tools/bin/ruff" format --no-cache --check
check '^(bench|examples|python|scripts)/.*\.pyi?$' "$tools/bin/mypy" --strict --cache-dir "$build/mypy-cache"

# CMake does not build the race or the fuzzers, and leaves out GPU code that it has no headers for.
read -ra mpi_flags < <(pkg-config --cflags ompi-c)
check '^bench/race/.*\.cpp$' -I{} "$tidy" --quiet {} -- -std=c++20 -Iinclude -Isrc -DOMPI_SKIP_MPICXX "${mpi_flags[@]/#-I/-isystem}"
check '^tests/fuzz/.*\.cpp$' -I{} "$tidy" --quiet {} -- -std=c++20 -Iinclude -Isrc -Itools \
  -idirafter "$(clang -print-resource-dir)/include"

# The rest goes by the batches that CMake compiles, each of which includes its files.
mapfile -t files < <(sed -n 's/^ *"file": "\([^"]*\)".*/\1/p' "$build/compile_commands.json" | sort -u | while read -r unit; do
  if { echo "\"$unit\"" && cat "$unit"; } 2>/dev/null | grep -Ff <(printf '"%s"\n' "${files[@]/#/$PWD/}") >/dev/null; then
    echo "$unit"
  fi
done)
{
  check '\.cxx$' -P "$(nproc)" -n 1 "$tidy" --quiet -p "$build" --extra-arg=-w --config-file=.clang-tidy
  check '\.(c|cpp)$' -P "$(nproc)" -n 1 "$tidy" --quiet -p "$build" --extra-arg=-w
} 2>&1 | { grep -v 'warnings\? generated' || true; }
