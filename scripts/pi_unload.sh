#!/bin/sh
# SPDX-License-Identifier: MIT
# Unloads the pitrace driver and removes its device files. It runs under BusyBox too.
set -eu

fail() {
	echo "pi_unload.sh: $*" >&2
	exit 2
}

case ${1-} in
'') ;;
--help)
	echo "usage: pi_unload.sh"
	echo "Unloads the pitrace driver, unless a collector is using it."
	exit 0
	;;
--version)
	echo "pi_unload.sh @VERSION@"
	exit 0
	;;
*) fail "unknown argument $1; see pi_unload.sh --help" ;;
esac

[ "$(id -u)" -eq 0 ] || fail "unloading a driver needs root; run it with sudo"
grep -q ' pitrace$' /proc/misc || exit 0
grep -qs '^pitrace ' /proc/modules || fail "the driver is built into this kernel; it costs nothing while idle"

# A collector that has just ended may still be letting go of its threads.
attempts=20
until problem=$(rmmod pitrace 2>&1); do
	attempts=$((attempts - 1))
	[ $attempts -gt 0 ] ||
		fail "the driver is in use ($problem); end its collectors with it_teardown, and try again"
	sleep 0.1
done
rm -f /dev/pitrace /dev/pitrace-*
