#!/usr/bin/env bash
# The library has a versioned soname, and exports the names in exported_names.txt, which are those that its headers declare.
#   exports.sh LIBRARY
set -euo pipefail
here=$(dirname "$0")
export LC_ALL=C

diff "$here/exported_names.txt" <(nm -D --defined-only --format=just-symbols "$1" | sort)
diff "$here/exported_names.txt" <(sed -nE 's/^RW_API .*[ *](rw_[a-z_]+)\(.*/\1/p' "$here"/../../include/rankwire/*.h | sort)
readelf --dynamic "$1" | grep -F 'soname: [librankwire.so.0]'
