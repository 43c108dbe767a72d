#!/bin/sh
# SPDX-License-Identifier: MIT
# Traces the examples and shows the result. `make demo` runs it beside their programs, with the
# commands in PATH.
set -eu

# Prints a command, and runs it.
show() {
	printf '\n$ %s\n' "$1"
	eval "$1"
}

# A collector of our own, whatever else is running.
PITRACE_DIR=$(mktemp -d)
export PITRACE_DIR
trap 'rm -rf "$PITRACE_DIR"' EXIT

echo "== In one step: each call of search(), in a program that knows nothing of tracing"
show 'swtrace run --function search -o search.nrm2 -- ./search'
show 'post -r search.nrm2 -list -count 12 | grep -v ^# | cut -f 4,7-'
show 'post -r search.nrm2 -stats'

printf '\n== The classic way: the program brackets a region with libperfutil\n'
show 'it_setup'
show './testcase'
show 'it_teardown --trace-output=trace.nrm2'
show 'post -qt -r trace.nrm2'
show 'post -arc -ssi -r trace.nrm2'
show 'grep -m 1 -B 4 " compare:" arc'
printf '\nThe traces, arc and output.qt are in %s\n' "$PWD"
