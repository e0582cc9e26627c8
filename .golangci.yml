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
          files: ["**/gpustate/*.go", "**/proc/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/aside, gpuqueue/internal/claimfile, gpuqueue/internal/container, gpuqueue/internal/gpurule, gpuqueue/internal/leftovers, gpuqueue/internal/signals, gpuqueue/internal/terms, gpuqueue/internal/nfs, gpuqueue/internal/text, gpuqueue/internal/wake, gpuqueue/internal/crash, gpuqueue/internal/workcopy]
          deny:
            - pkg: gpuqueue/
              desc: gpustate and proc import neither each other nor what is above them
        ledger:
          files: ["**/internal/ledger/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/task$]
          deny:
            - pkg: gpuqueue/
              desc: the ledger stores tasks, and knows nothing of what is done with them
        dispatch:
          files: ["**/dispatch/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/site, gpuqueue/queue, gpuqueue/gpustate, gpuqueue/proc, gpuqueue/internal/terms, gpuqueue/internal/task, gpuqueue/internal/leftovers, gpuqueue/internal/claimfile, gpuqueue/internal/command, gpuqueue/internal/steer, gpuqueue/internal/wake, gpuqueue/internal/rules, gpuqueue/internal/control, gpuqueue/internal/state, gpuqueue/internal/plan, gpuqueue/internal/reason, gpuqueue/internal/ledger, gpuqueue/internal/machine, gpuqueue/internal/narrator, gpuqueue/internal/logs, gpuqueue/internal/git, gpuqueue/internal/shell, gpuqueue/internal/text, gpuqueue/internal/crash, gpuqueue/internal/logreader, gpuqueue/internal/redirect, gpuqueue/internal/watchdog, gpuqueue/internal/snapshot, gpuqueue/internal/tracker, gpuqueue/internal/durations]
          deny:
            - pkg: gpuqueue/
              desc: cli plugs Slurm, notifications and screens into dispatch, not the other way round
        site:
          files: ["**/internal/site/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/queue, gpuqueue/gpustate, gpuqueue/proc, gpuqueue/internal/claimfile, gpuqueue/internal/leftovers, gpuqueue/internal/terms, gpuqueue/internal/state, gpuqueue/internal/plan, gpuqueue/internal/reason, gpuqueue/internal/ledger, gpuqueue/internal/machine, gpuqueue/internal/narrator, gpuqueue/internal/tracker, gpuqueue/internal/logs, gpuqueue/internal/logreader, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: a runner and a guest use a site, and it knows neither
        parts-of-the-loop:
          files: ["**/internal/machine/*.go", "**/internal/narrator/*.go", "**/internal/watchdog/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/queue, gpuqueue/gpustate, gpuqueue/internal/state, gpuqueue/internal/plan, gpuqueue/internal/reason, gpuqueue/internal/ledger, gpuqueue/internal/narrator, gpuqueue/internal/logs, gpuqueue/internal/health, gpuqueue/internal/pack, gpuqueue/internal/gpurule, gpuqueue/internal/aside, gpuqueue/internal/text, gpuqueue/internal/logreader]
          deny:
            - pkg: gpuqueue/
              desc: the loop uses these, and they know nothing of it
        steer:
          files: ["**/internal/steer/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/gpustate, gpuqueue/internal/command, gpuqueue/internal/state, gpuqueue/internal/plan, gpuqueue/internal/reason, gpuqueue/internal/narrator, gpuqueue/internal/inforce, gpuqueue/internal/gpurule, gpuqueue/internal/task$, gpuqueue/internal/text, gpuqueue/internal/limiting]
          deny:
            - pkg: gpuqueue/
              desc: a runner and a guest use it, and it knows neither
        state:
          files: ["**/internal/state/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/board, gpuqueue/internal/outcome, gpuqueue/queue, gpuqueue/internal/document, gpuqueue/internal/idmap, gpuqueue/gpustate, gpuqueue/internal/plan, gpuqueue/internal/inforce, gpuqueue/internal/rules, gpuqueue/internal/when, gpuqueue/internal/health, gpuqueue/internal/pack, gpuqueue/internal/reason, gpuqueue/internal/ledger, gpuqueue/internal/task$, gpuqueue/internal/text, gpuqueue/internal/durations, gpuqueue/internal/limiting, gpuqueue/internal/timeleft]
          deny:
            - pkg: gpuqueue/
              desc: the state starts nothing, and knows neither the loop nor its sites
        parts-of-the-state:
          files: ["**/internal/board/*.go", "**/internal/outcome/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/queue, gpuqueue/gpustate, gpuqueue/internal/board, gpuqueue/internal/plan, gpuqueue/internal/health, gpuqueue/internal/pack, gpuqueue/internal/reason, gpuqueue/internal/ledger, gpuqueue/internal/task$, gpuqueue/internal/idmap, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: the state uses these, and they know nothing of it
            - pkg: os
              desc: they do no I/O
        transitions:
          files: ["$all", "!**/internal/state/*.go", "!**/internal/board/*.go", "!**/internal/outcome/*.go"]
          list-mode: lax
          deny:
            - pkg: gpuqueue/internal/board
              desc: a task changes only through the transitions of package state
        control:
          files: ["**/internal/control/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/queue, gpuqueue/internal/nfs, gpuqueue/internal/shell, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: control carries requests, and knows nothing of what is in them
        files-of-a-task:
          files: ["**/internal/logs/*.go", "**/internal/logreader/*.go", "**/internal/git/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/aside, gpuqueue/internal/ledger, gpuqueue/internal/reason, gpuqueue/internal/text, gpuqueue/internal/reading]
          deny:
            - pkg: gpuqueue/
              desc: these touch files of a task, and know no queue
        code:
          files: ["**/internal/snapshot/*.go", "**/internal/workcopy/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/snapshot, gpuqueue/internal/git, gpuqueue/internal/ledger, gpuqueue/internal/shell, gpuqueue/internal/text, gpuqueue/internal/crash]
          deny:
            - pkg: gpuqueue/
              desc: these touch a project's files, and know no queue
        plan:
          files: ["**/internal/plan/*.go", "**/internal/durations/*.go", "**/internal/health/*.go", "**/internal/pack/*.go", "**/internal/reason/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/gpustate, gpuqueue/internal/gpurule, gpuqueue/internal/idmap, gpuqueue/internal/pack, gpuqueue/internal/reason, gpuqueue/internal/task$, gpuqueue/internal/text, gpuqueue/internal/durations]
          deny:
            - pkg: gpuqueue/
              desc: the planner takes values, and knows nothing of who carries its decision out
            - pkg: os
              desc: the planner does no I/O
        beside-the-plan:
          files: ["**/internal/limiting/*.go", "**/internal/timeleft/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/gpustate, gpuqueue/internal/gpurule, gpuqueue/internal/plan, gpuqueue/internal/reason]
          deny:
            - pkg: gpuqueue/
              desc: these work on what the planner is given, and know no queue
            - pkg: os
              desc: they do no I/O
        options-in-force:
          files: ["**/internal/inforce/*.go", "**/internal/when/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/task$, gpuqueue/internal/when, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: these take values, and know no queue
            - pkg: os
              desc: they do no I/O
        reading:
          files: ["**/internal/reading/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: reading takes bytes, and knows no task
            - pkg: os
              desc: logreader opens the files
        queue:
          files: ["**/queue/*.go", "**/internal/appender/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/appender, gpuqueue/internal/document, gpuqueue/internal/taskfile, gpuqueue/internal/task$, gpuqueue/internal/shell, gpuqueue/internal/nfs, gpuqueue/internal/text, gpuqueue/internal/crash]
          deny:
            - pkg: gpuqueue/
              desc: the live file knows the task language, and nothing that is above it
        document:
          files: ["**/internal/document/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/idmap, gpuqueue/internal/taskfile, gpuqueue/internal/task$, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: the document knows the task language, and nothing that is above it
            - pkg: os
              desc: queue reads and writes the files, and hands the document their bytes
        taskfile:
          files: ["**/internal/taskfile/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/unroll, gpuqueue/internal/yamlcut, gpuqueue/internal/aside, gpuqueue/internal/pitfall, gpuqueue/internal/setup, gpuqueue/internal/task$, gpuqueue/internal/shell, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: the task language imports one way, from taskfile to task, sbatch and shell
        parts-of-a-task-file:
          files: ["**/internal/unroll/*.go", "**/internal/yamlcut/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/pitfall, gpuqueue/internal/setup, gpuqueue/internal/task$, gpuqueue/internal/shell, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: taskfile uses these, and they know nothing of it
            - pkg: os
              desc: they do no I/O
        task:
          files: ["**/internal/task/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/aside, gpuqueue/internal/container, gpuqueue/internal/launcher, gpuqueue/internal/leftovers, gpuqueue/internal/when, gpuqueue/internal/sbatch, gpuqueue/internal/setup, gpuqueue/internal/shell, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: the task language imports one way, from taskfile to task, sbatch and shell
        sbatch:
          files: ["**/internal/sbatch/*.go", "**/internal/launcher/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/aside, gpuqueue/internal/shell, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: the task language imports one way, from taskfile to task, sbatch and shell
        shell:
          files: ["**/internal/shell/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: the task language imports one way, from taskfile to task, sbatch and shell
        parts-of-the-command:
          files: ["**/internal/console/*.go", "**/internal/editor/*.go", "**/internal/foreground/*.go", "**/internal/usage/*.go", "!$test"]
          list-mode: lax
          allow: [gpuqueue/dispatch, gpuqueue/queue, gpuqueue/internal/screen, gpuqueue/internal/setting, gpuqueue/internal/taskfile, gpuqueue/internal/task$, gpuqueue/internal/shell, gpuqueue/internal/text]
          deny:
            - pkg: gpuqueue/
              desc: cli uses these, and they know neither it nor each other
        nvml:
          files: ["$all", "!**/gpustate/*.go"]
          list-mode: lax
          deny:
            - pkg: github.com/NVIDIA/go-nvml
              desc: only gpustate talks to the driver
  exclusions:
    presets: [std-error-handling]
    rules:
      # Every reason has this method, and the interface documents it.
      - path: internal/reason/
        text: 'exported method \w+\.Code should have comment'

formatters:
  enable: [gofmt]
