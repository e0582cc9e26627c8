# Read by dist.sh, which lays the files out under dist/stage.
name: gpuqueue
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: science
maintainer: The gpuqueue maintainers
description: Runs the lines of a task file on idle GPUs of a shared machine.
depends: [bash]
overrides:
  deb:
    depends: [bash, libc6 (>= 2.17)]
contents:
  - {src: dist/stage/bin/gpuqueue, dst: /usr/bin/gpuqueue}
  - {src: dist/stage/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: dist/stage/share/doc/gpuqueue, dst: /usr/share/doc/gpuqueue, type: tree}
  - {src: dist/stage/share/systemd/user/gpuqueue.service, dst: /usr/lib/systemd/user/gpuqueue.service}
  - {src: dist/stage/share/bash-completion/completions/gpuqueue, dst: /usr/share/bash-completion/completions/gpuqueue}
  - {src: dist/stage/share/fish/vendor_completions.d/gpuqueue.fish, dst: /usr/share/fish/vendor_completions.d/gpuqueue.fish}
  - {src: dist/stage/share/zsh/site-functions/_gpuqueue, dst: /usr/share/zsh/vendor-completions/_gpuqueue, packager: deb}
  - {src: dist/stage/share/zsh/site-functions/_gpuqueue, dst: /usr/share/zsh/site-functions/_gpuqueue, packager: rpm}
