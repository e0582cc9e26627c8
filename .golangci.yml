version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nilerr
    - revive
    - rowserrcheck
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        leaves:
          files: ["**/queue/*.go", "**/gpustate/*.go", "**/proc/*.go", "**/internal/ledger/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/nfs, gpuqueue/internal/text, gpuqueue/internal/crash]
          deny:
            - pkg: gpuqueue/
              desc: queue, gpustate, proc and ledger import neither each other nor what is above them
        dispatch:
          files: ["**/dispatch/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/control, gpuqueue/internal/ledger, gpuqueue/internal/text, gpuqueue/internal/crash]
          deny:
            - pkg: gpuqueue/internal
              desc: cli plugs Slurm, notifications and screens into dispatch, not the other way round
        nvml:
          files: ["$all", "!**/gpustate/*.go"]
          list-mode: lax
          deny:
            - pkg: github.com/NVIDIA/go-nvml
              desc: only gpustate talks to the driver
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
