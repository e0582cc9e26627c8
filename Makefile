# The linter's cache holds absolute paths, so findings cached for another checkout would be judged by that one's files.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.lint-cache

.PHONY: build test test-bash lint soak fuzz bench vm real dist vuln

build:
	go build -o gpuqueue .

test:
	go test ./...

# Every test finds bash on the PATH. PKGS narrows them.
PKGS ?= ./...
test-bash:
	@test -x "$(WITH)" || { echo "name a build of bash: make test-bash WITH=/path/to/bash" >&2; exit 2; }
	dir=$$(mktemp -d) && trap 'rm -r "$$dir"' EXIT && chmod 755 "$$dir" && ln -s "$(abspath $(WITH))" "$$dir/bash" && \
		PATH="$$dir:$$PATH" go test -count 1 $(PKGS)

lint:
	go vet ./...
	go run ./internal/dev/style
	golangci-lint run ./...
	golangci-lint run --build-tags crashpoints,soak,real ./...
	packaging/api/compare.sh

soak:
	go test -tags soak -run Soak -count 1 -timeout 30m -v ./internal/dev/e2e

fuzz:
	go test -run '^$$' -fuzz FuzzText -fuzztime 10m ./internal/taskfile
	go test -run '^$$' -fuzz FuzzYAML -fuzztime 10m ./internal/taskfile
	go test -run '^$$' -fuzz FuzzReader -fuzztime 10m -fuzzminimizetime 2s ./internal/reading

bench:
	go test -run '^$$' -bench . -benchtime 1x -timeout 60m ./internal/dev/bench

vm:
	internal/dev/vm/run $(CHECK)

real:
	internal/dev/real/run

dist:
	packaging/dist.sh

vuln:
	go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...
