#!/bin/sh
# SPDX-License-Identifier: MIT
# Loads the pitrace driver and makes its device files. It runs under BusyBox too.
set -eu

fail() {
	echo "pi_load.sh: $*" >&2
	exit 2
}

module=
group=
while [ $# -gt 0 ]; do
	case $1 in
	--help)
		echo "usage: pi_load.sh [--group GROUP] [MODULE]"
		echo "Loads the pitrace driver: MODULE, the one built by make driver, or the installed one."
		echo "  --group GROUP  let this group open the devices, besides root"
		exit 0
		;;
	--version)
		echo "pi_load.sh @VERSION@"
		exit 0
		;;
	--group)
		[ $# -gt 1 ] || fail "--group needs a group's name"
		shift
		group=$1
		;;
	--group=*) group=${1#*=} ;;
	-*) fail "unknown option $1; see pi_load.sh --help" ;;
	*) module=$1 ;;
	esac
	shift
done

[ "$(id -u)" -eq 0 ] || fail "loading a driver needs root; run it with sudo"
[ -r /proc/misc ] || fail "/proc is not mounted; run: mount -t proc proc /proc"

load() {
	built=$(dirname "$(readlink -f "$0")")/../driver/pitrace.ko
	if [ -z "$module" ] && [ -e "$built" ]; then
		module=$built
	fi
	if [ -z "$module" ]; then
		problem=$(modprobe pitrace 2>&1) && return
	else
		[ -f "$module" ] || fail "there is no file $module; build it with make driver"
		problem=$(insmod "$module" 2>&1) && return
	fi
	case $problem in
	*[Kk]ey* | *"not permitted"*)
		fail "$problem; the kernel may want a signed module: see pi_load.sh(8)"
		;;
	*) fail "$problem; build the driver for $(uname -r) with make driver, or with DKMS" ;;
	esac
}

grep -q ' pitrace$' /proc/misc || load

# udev would set the devices' owner and mode after us.
udevadm settle 2>/dev/null || true

# Without devtmpfs nobody else makes the nodes.
grep ' pitrace' /proc/misc | while read -r minor name; do
	node=/dev/$name
	if [ "$(stat -c %t:%T "$node" 2>/dev/null)" != "$(printf a:%x "$minor")" ]; then
		rm -f "$node"
		mknod -m 600 "$node" c 10 "$minor"
	fi
	chmod 600 "$node"
	chgrp -- "${group:-0}" "$node" || fail "there is no group $group; only root may use $node"
	[ -z "$group" ] || chmod 660 "$node"
done
