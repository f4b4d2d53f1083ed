#!/bin/sh
# Packs programs with the libraries they link, for a machine with no compiler or network.
# Usage: pack-gpu-bundle.sh ARCHIVE WHEEL PROGRAM...
set -eu

archive=${1:?usage: pack-gpu-bundle.sh ARCHIVE WHEEL PROGRAM...}
wheel=$2
shift 2
most_bytes=$((50 * 1024 * 1024))

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/gpu-bundle
mkdir -p "$bundle/bin" "$bundle/lib" "$bundle/libexec"

for program in "$@"; do
  cp "$program" "$bundle/libexec"
  # The C and C++ runtimes stay the machine's own: its NVIDIA libraries may need newer ones than these.
  ldd "$program" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so/ { print $3 }' |
    while read -r library; do cp -L "$library" "$bundle/lib"; done

  # A run path would not reach the libraries' own libraries.
  cat >"$bundle/bin/${program##*/}" <<'END'
#!/bin/sh
bundle=$(dirname "$(readlink -f "$0")")/..
LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$bundle/libexec/${0##*/}" "$@"
END
  chmod +x "$bundle/bin/${program##*/}"
done

python3 -m zipfile --extract "$wheel" "$bundle/python"
chmod +x "$bundle/python/rankwire/bin/rankwire"
cp "$(dirname "$0")/../tests/hardware/torch_check.py" "$bundle/python"
cat >"$bundle/bin/torch-check" <<'END'
#!/bin/sh
bundle=$(dirname "$(readlink -f "$0")")/..
exec "${PYTHON:-python3}" -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 \
  "$bundle/python/torch_check.py" "$@"
END
chmod +x "$bundle/bin/torch-check"
cp "$(dirname "$0")/../tests/hardware/check-all.sh" "$bundle/bin/check-all"

tar -czf "$archive" -C "$staging" gpu-bundle
if [ "$(wc -c <"$archive")" -ge "$most_bytes" ]; then
  echo "$archive is over 50 MiB; name fewer GPUs in RANKWIRE_CUDA_ARCHITECTURES" >&2
  exit 1
fi
echo "$archive ($(du -h "$archive" | cut -f1)): unpack it and run gpu-bundle/bin/check-all. It holds ${wheel##*/}."
