#!/usr/bin/env bash
# Unpacks Debian's AArch64 builds of what the library and its tests link into BUILD/sysroot. It installs nothing.
#   fetch-arm-libraries.sh BUILD
set -euo pipefail
sysroot=$(realpath -m "$1/sysroot")
[[ ! -d $sysroot ]] || exit 0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work/lists/partial" "$work/cache" "$(dirname "$sysroot")"
options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$work/lists"
  -o "Dir::Cache=$work/cache" -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)")
apt-get "${options[@]}" update

cd "$work"
apt-get "${options[@]}" download libfmt-dev 'libfmt[0-9]*' libhwy-dev 'libhwy[0-9]*' libsodium-dev 'libsodium[0-9]*' \
  libhwloc-dev 'libhwloc[0-9]*' libgtest-dev libgmock-dev librapidcheck-dev
for package in ./*.deb; do dpkg-deb --extract "$package" unpacked; done
sed -i "s|^prefix=.*|prefix=$sysroot/usr|" unpacked/usr/lib/*/pkgconfig/{hwloc,libsodium}.pc
mv unpacked "$sysroot"
