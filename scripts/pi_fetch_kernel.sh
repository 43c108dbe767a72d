#!/bin/sh
# SPDX-License-Identifier: MIT
# Unpacks the distribution's kernel into the user's cache, for swtrace's vm engine. It needs no root
# and installs nothing.
set -eu

fail() {
	echo "pi_fetch_kernel.sh: $*" >&2
	exit 2
}

arch=${1:-$(uname -m)}
case $#:$arch in
[01]:x86_64) debian=amd64 flavour=amd64 ;;
[01]:ppc64le) debian=ppc64el flavour=powerpc64le ;;
[01]:aarch64) debian=arm64 flavour=arm64 ;;
1:--help | 1:-h)
	echo "usage: pi_fetch_kernel.sh [x86_64 | ppc64le | aarch64]"
	echo "Fetches a kernel for swtrace run --engine vm."
	exit
	;;
1:--version)
	exec "$(dirname "$0")/swtrace" --version
	;;
*) fail "name one of x86_64, ppc64le and aarch64" ;;
esac
command -v apt-get >/dev/null ||
	fail "it needs apt; unpack a kernel's package yourself, and name the folder with --vm-kernel"

target=${XDG_CACHE_HOME:-$HOME/.cache}/pitrace/vm/$arch
mkdir -p "${target%/*}"
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 2' HUP INT TERM
mkdir -p "$work/lists/partial" "$work/root"
cd "$work"

# With package lists of our own, the system's stay as they are.
apt() {
	tool=$1
	shift
	LC_ALL=C "$tool" -oDir::State::Lists="$work/lists" -oDir::Cache="$work" \
		-oDir::State::status=/dev/null -oDebug::NoLocking=1 -oAPT::Sandbox::User="$(id -un)" \
		-oAPT::Architecture="$debian" -oAPT::Architectures="$debian" "$@"
}

# A kernel's image and its modules may each have a package.
parts_of() {
	apt apt-cache depends --important "$@" 2>/dev/null |
		sed -En 's/.*Depends: (linux-(image|binary|base|modules|modules-extra)-[0-9][^ ]*)$/\1/p'
}

apt apt-get -qq update || echo "pi_fetch_kernel.sh: going on with the sources that answered" >&2
packages=$(parts_of "linux-image-$flavour")
[ "$packages" ] || packages=$(parts_of linux-image-generic)
[ "$packages" ] || fail "apt's sources have no kernel for $debian; check the network, or use --vm-kernel"
# shellcheck disable=SC2046,SC2086 # Package names have no spaces.
apt apt-get -qq download $(printf '%s\n' $packages $(parts_of $packages) | sort -u)
for package in *.deb; do
	dpkg -x "$package" root
done
# Later packages hold the image beside its modules, and fill /boot only when they are installed.
mkdir -p root/boot
for image in root/usr/lib/modules/*/vmlinu[xz]; do
	folder=${image%/*}
	[ ! -e "$image" ] || ln -f "$image" "root/boot/${image##*/}-${folder##*/}"
done
rm -rf "$target"
mv root "$target"
echo "fetched" "$target"/boot/vmlinu[xz]-*
