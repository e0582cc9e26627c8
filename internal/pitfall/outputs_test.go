package pitfall_test

import (
	"testing"

	"gpuqueue/internal/taskfile"
)

func TestBothStreamsToOneFile(t *testing.T) {
	expect(t, taskfile.ParseText, "several tasks write", "a >& log\nb >&log", "a >& log\nb > log")
	expect(t, taskfile.ParseText, "", "a >&2\nb >&2", "a 2>&-\nb 2>&-", "a >&$FD\nb >&$FD")
}
