# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completes pitrace's commands from their own --help. Where nothing fits, bash offers files.

# The first word of each indented line that matches a pattern.
_pitrace_listed() {
	"${@:2}" --help 2>/dev/null | sed -n "s/^  \($1[[:alnum:]_-]*\)\( .*\)\{0,1\}$/\1/p"
}

_pitrace() {
	local word=$2 before=$3 command=("$1") choices=

	if [ "${1##*/}" = swtrace ] && [ "$COMP_CWORD" -gt 1 ]; then
		command+=("${COMP_WORDS[1]}")
	fi
	if [ "$before" = -- ]; then
		mapfile -t COMPREPLY < <(compgen -c -- "$word")
		return
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		return
	elif [ "$before" = --engine ]; then
		choices="auto driver fast ptrace qemu"
	elif [[ $word == -* ]]; then
		choices=$(_pitrace_listed '-' "${command[@]}")
	elif [ "${1##*/}" = swtrace ] && [ "$COMP_CWORD" -eq 1 ]; then
		choices=$(_pitrace_listed '[a-z]' "$1")
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _pitrace swtrace post perf_server it_setup it_teardown
