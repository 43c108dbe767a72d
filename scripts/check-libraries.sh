#!/bin/sh
# SPDX-License-Identifier: MIT
# Names every library that the build lacks, or that is too old.
# usage: check-libraries.sh COMPILER [FLAG...]
set -u

if ! echo 'int main(void) { return 0; }' | "$@" -xc - -o /dev/null; then
	echo "the compiler '$1' does not work; install gcc and libc6-dev, or set CC" >&2
	exit 2
fi
if ! command -v "${PKG_CONFIG:-pkg-config}" >/dev/null; then
	echo "pkg-config is missing; install pkgconf" >&2
	exit 2
fi

status=0
while IFS='|' read -r name oldest package header library new_enough; do
	source="#define PACKAGE
#include <$header>
int main(void) { return 0; }"
	if ! echo "$source" | "$@" -xc - -o /dev/null "-l$library" 2>/dev/null; then
		echo "$name is missing; on Debian it is $package" >&2
		status=2
	elif ! echo "$source _Static_assert(${new_enough:-1}, \"\");" |
		"$@" -xc - -fsyntax-only 2>/dev/null; then
		echo "$name is too old; pitrace needs $oldest or later" >&2
		status=2
	fi
done <<'END'
glibc|2.34|libc6-dev|features.h|c|__GLIBC_PREREQ(2, 34)
GLib|2.70|libglib2.0-dev|glib.h|glib-2.0|GLIB_CHECK_VERSION(2, 70, 0)
zstd|1.4|libzstd-dev|zstd.h|zstd|ZSTD_VERSION_NUMBER >= 10400
xxHash|0.8|libxxhash-dev|xxhash.h|c|XXH_VERSION_NUMBER >= 800
Zydis|4.0|libzydis-dev|Zydis/Zydis.h|Zydis|ZYDIS_VERSION_MAJOR(ZYDIS_VERSION) >= 4
libopcodes||binutils-dev|dis-asm.h|opcodes|
libiberty||libiberty-dev|stddef.h|iberty|
libdw|0.186|libdw-dev|elfutils/version.h|dw|_ELFUTILS_PREREQ(0, 186)
libelf||libelf-dev|gelf.h|elf|
zlib||zlib1g-dev|zlib.h|z|
liblzma|5.2|liblzma-dev|lzma.h|lzma|LZMA_VERSION >= 50020000
Jansson|2.13|libjansson-dev|jansson.h|jansson|JANSSON_VERSION_HEX >= 0x020d00
libmicrohttpd|0.9.71|libmicrohttpd-dev|microhttpd.h|microhttpd|MHD_VERSION >= 0x00097100
libsodium|1.0.14|libsodium-dev|sodium.h|sodium|crypto_secretstream_xchacha20poly1305_ABYTES
END
exit $status
