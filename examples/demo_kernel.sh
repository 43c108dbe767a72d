#!/bin/sh
# SPDX-License-Identifier: MIT
# Shows a system call descending into the kernel. `make demo` runs it after demo.sh.
set -eu

printf '\n== Into the kernel, with no driver and no root: a write(), in a virtual machine\n'
if ! swtrace doctor | grep -q '^ *vm  *ok'; then
	printf '\n$ pi_fetch_kernel.sh\n'
	pi_fetch_kernel.sh
fi
printf '\n$ %s\n' 'swtrace run --engine vm --function write -o kernel.nrm2 -- echo hello'
swtrace run --engine vm --function write -o kernel.nrm2 -- echo hello
printf '\n$ %s\n' 'post -r kernel.nrm2 -list    # the first instruction of each function'
post -r kernel.nrm2 -list | grep -F '+0x0	' | cut -f 3,4,7 | head -n 24
