package shell

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
)

func valuesOfLoop(t *rapid.T, scope *Scope, list string) []string {
	code, err := Parse("for i in " + list + "; do :; done")
	if err != nil {
		t.Fatal(err)
	}
	values, err := scope.Fields(code.Stmts[0].Cmd.(*syntax.ForClause).Loop.(*syntax.WordIter).Items, 1000)
	if err != nil {
		t.Fatalf("%s: %v", list, err)
	}
	return values
}

func TestSeqGivesWhatTheRealOnePrints(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, "part") }
		// Binary fractions only, since the real one counts in floating point.
		ends := []string{"0", "1", "-3", "12", "0.5", "-0.25", "2.75", "-10.5"}
		command := fmt.Sprintf("seq %s %s %s %s", pick("", "-w"), pick(ends...), pick("1", "-2", "0.25", "-0.125", "5"), pick(ends...))
		printed, err := exec.CommandContext(t.Context(), "env", strings.Fields("LC_ALL=C "+command)...).Output()
		if err != nil {
			rt.Fatal(err)
		}

		// An empty variable beside it keeps the word off the quick path.
		scope := &Scope{}
		scope.Assign("EMPTY", "")
		for _, list := range []string{"$(" + command + ")", "$EMPTY$(" + command + ")"} {
			if got, want := valuesOfLoop(rt, scope, list), strings.Fields(string(printed)); !slices.Equal(got, want) {
				rt.Fatalf("%s gives %q, want %q", list, got, want)
			}
		}

		scope.Assign("IFS", ",")
		if got := valuesOfLoop(rt, scope, "$("+command+")"); len(got) > 1 {
			rt.Fatalf("%s is split at newlines under another IFS: %q", command, got)
		}
	})
}
