#!/usr/bin/env bash
# Compares the exported names with those of the last release. It lists what was
# added, and fails if a program that compiled against the release might not now.
#
# released.api is apidiff's export data, so that a shallow clone will do.
# "compare.sh record" writes it anew; run that only on a commit that is released.
set -euo pipefail
cd "$(dirname "$0")/../.."
apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5
released=packaging/api/released.api

if [[ ${1-} == record ]]; then
	GOFLAGS=-trimpath go run "$apidiff" -m -w "$released" .
	exit
fi

report=$(go run "$apidiff" -m "$released" . 2> >(grep -v '^Ignoring internal package' >&2))
echo "${report:-The exported names are those of the last release.}"
if [[ $report == *'Incompatible changes:'* ]]; then
	echo "Exported names may be added to, never changed. A type that moves needs a wrapper: apidiff takes an alias for a change." >&2
	exit 1
fi
