#!/usr/bin/env bash
# Prints the licences and notices of all the code that the binary includes. It fails on a module that has none.
set -euo pipefail
shopt -s nullglob nocaseglob
cd "$(dirname "$0")/.."

# section TITLE FILE... prints files under a title.
section() {
	local title=$1
	shift
	if (($# == 0)); then
		echo "licences: $title has no licence file; find its terms before including it" >&2
		exit 1
	fi
	for file; do
		printf '==== %s: %s\n\n' "$title" "${file##*/}"
		cat "$file"
		printf '\n\n'
	done
}

# Some builds of Go keep its licence one folder up.
goroot=$(go env GOROOT)
section "Go $(go env GOVERSION)" "$goroot"/{,../}{licen[cs]e,patent[s]}

modules=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' . | sort -u)
while read -r path version dir; do
	section "$path $version" "$dir"/{licen[cs]e,copying,notice,patents}*
done <<<"$modules"

# NVIDIA's header has terms of its own, in the comment that it opens with.
printf '==== nvml.h, in go-nvml\n\n'
sed -n '/Copyright/,/\*\//{p;/\*\//q}' "$(go list -f '{{.Dir}}' github.com/NVIDIA/go-nvml/pkg/nvml)/nvml.h"
