#!/bin/sh
# SPDX-License-Identifier: MIT
# Installs the Debian packages in scripts/packages/GROUP*.txt that are missing.
set -eu

if [ $# -eq 0 ] || [ "$1" = --help ]; then
	echo "usage: install-deps.sh GROUP...   (build, demo, test, full, bench, lint, deb)"
	exit 0
fi
lists=$(dirname "$0")/packages
if ! command -v dpkg-query >/dev/null; then
	echo "install-deps.sh: this is not Debian; install the equivalents of $lists/$1*.txt" >&2
	exit 0
fi

# A line is PACKAGE, or PACKAGE COMMAND when any copy of that command will do.
# A * in a name stands for a version that differs between releases.
missing=$(for group; do cat "$lists/$group"*.txt; done | sed 's/#.*//' | sort -u |
	while read -r package command; do
		[ -n "$package" ] || continue
		[ -n "$command" ] && command -v "$command" >/dev/null && continue
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
			grep -qx installed || echo "$package"
	done)
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" -ne 0 ]; then
	as_root=sudo
	if ! command -v sudo >/dev/null; then
		echo "install-deps.sh: packages are missing and there is no sudo; run as root:" >&2
		echo "$missing" | xargs echo "  apt-get install" >&2
		exit 2
	fi
fi
echo "$missing" | xargs echo Installing:
$as_root apt-get update -qq
echo "$missing" | xargs $as_root env DEBIAN_FRONTEND=noninteractive \
	apt-get install -y -qq --no-install-recommends
