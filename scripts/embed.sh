#!/bin/sh
# SPDX-License-Identifier: MIT
# Prints C source that defines TABLE, a table of the files for common/page.h.
set -eu

if [ $# -lt 2 ]; then
	echo "usage: embed.sh TABLE FILE..." >&2
	exit 2
fi
table=$1
shift
echo '#include "common/page.h"'
echo "const struct embedded_file ${table}[] = {"
for file; do
	echo "{ \"$file\", (const unsigned char[]){"
	od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
	echo "}, $(wc -c <"$file") },"
done
echo '{ 0 } };'
