package pitfall_test

import (
	"testing"

	"gpuqueue/internal/taskfile"
)

func TestSetUpThatWhichGuardsIsWarnedOf(t *testing.T) {
	expect(t, taskfile.ParseText, "reach no line below", "if which conda >/dev/null; then conda activate ml; fi\nfit")
	expect(t, taskfile.ParseText, "", "cd x && which python", "if which fit; then fit; fi", "if which conda; then N=1; fi #gq setup\nfit")
}
