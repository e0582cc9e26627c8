#!/usr/bin/env bash
# Leaves a tarball, a .deb, an .rpm and their checksums in dist/.
#
# go-nvml needs a dynamically linked binary, which needs the glibc that it was
# linked against. So this links against an old one: the tree in $SYSROOT, or
# else conda-forge's, which micromamba, mamba or conda fetches once.
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

glibc=2.17
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
export ARCH VERSION
ARCH=$(go env GOARCH)
commit=$(git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)
VERSION=${VERSION:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null | sed 's/^v//; s/-/+/; s/-/./g' || true)}
VERSION=${VERSION:-0.0.0+$(git rev-list --count HEAD 2>/dev/null || echo 0).g${commit:0:7}}

if [[ -z ${SYSROOT:-} ]]; then
	platform=$([[ $ARCH == amd64 ]] && echo 64 || uname -m)
	prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gpuqueue/sysroot-$glibc
	SYSROOT=$prefix/$(uname -m)-conda-linux-gnu/sysroot
	if [[ ! -d $SYSROOT ]]; then
		conda=$(command -v micromamba || command -v mamba || command -v conda) || {
			echo "dist: install micromamba, or set SYSROOT to a tree with glibc $glibc" >&2
			exit 2
		}
		"$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "sysroot_linux-$platform=$glibc"
	fi
fi

stage=dist/stage share=dist/stage/share
rm -rf dist
mkdir -p $stage/bin $share/{man/man1,doc/gpuqueue/examples,systemd/user,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}

# -B and -L put the old start files and libraries ahead of the compiler's own.
CGO_ENABLED=1 CGO_CFLAGS="-O2 --sysroot=$SYSROOT" \
	CGO_LDFLAGS="--sysroot=$SYSROOT -B$SYSROOT/usr/lib64 -L$SYSROOT/usr/lib64 -L$SYSROOT/lib64" \
	go build -trimpath -ldflags "-s -w -X 'gpuqueue/internal/cli.release=$VERSION (commit $commit)'" -o $stage/bin/gpuqueue .
needed=$(objdump -T $stage/bin/gpuqueue | grep -o 'GLIBC_[0-9.]*' | cut -d_ -f2 | sort -V | tail -n 1)
if [[ $(printf '%s\n' "$needed" $glibc | sort -V | tail -n 1) != "$glibc" ]]; then
	echo "dist: the binary needs glibc $needed, not $glibc; check SYSROOT" >&2
	exit 1
fi

go run ./packaging/manual $share/man/man1
gzip -9n $share/man/man1/*
$stage/bin/gpuqueue completion bash >$share/bash-completion/completions/gpuqueue
$stage/bin/gpuqueue completion zsh >$share/zsh/site-functions/_gpuqueue
$stage/bin/gpuqueue completion fish >$share/fish/vendor_completions.d/gpuqueue.fish
cp examples/gpuqueue.service $share/systemd/user/
cp -r README.md docs $share/doc/gpuqueue/
packaging/licences.sh >$share/doc/gpuqueue/THIRD-PARTY-LICENCES
find examples -type f ! -name '*.go' -exec cp {} $share/doc/gpuqueue/examples/ \;

name=gpuqueue-$VERSION-linux-$ARCH
tar -C dist --owner=0 --group=0 --sort=name --transform "s/^stage/$name/" -czf "dist/$name.tar.gz" stage
for packager in deb rpm; do
	go run $nfpm package --config packaging/nfpm.yaml --packager $packager --target dist/
done
rm -r $stage
(cd dist && sha256sum gpuqueue* >SHA256SUMS && cat SHA256SUMS)
