#!/usr/bin/env bash
# Checks that each folder includes only itself and those before it, opens its own namespace, and is in the manual.
#   layers.sh SOURCE FOLDER...
set -euo pipefail
shopt -s extglob
cd "$1"
shift
diff <(printf '%s\n' "$@" | sort) <(find src tools -name '*.[ch]pp' -printf '%h\n' | sort -u)

allowed=
status=0
for folder in "$@"; do
  allowed+=${allowed:+|}${folder#*/}
  mapfile -t files < <(find "$folder" -maxdepth 1 -regex '.*\.\([ch]pp\|cuh?\)')
  if grep -Hn '^#include "' "${files[@]}" | grep -vE "#include \"($allowed)/[^/]*\""; then status=1; fi
  namespace=$(sed -E 's,^src,rw,; s,^tools/rankwire,rw/tool,; s,/(util|model)$,,; s,tool/plan,&_command,; s,/,::,g' <<<"$folder")
  if grep -Hn '^namespace rw' "${files[@]}" | grep -vE "namespace $namespace(::HWY_NAMESPACE)? \{"; then status=1; fi
  if ! grep -qF "\`${folder#@(src|tools/rankwire)/}\`" docs/architecture.md; then
    echo "docs/architecture.md lacks $folder"
    status=1
  fi
done
exit "$status"
