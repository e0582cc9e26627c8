package shell

import (
	"fmt"
	"slices"
	"testing"

	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
)

func TestALoopIsCountedAsItWouldRun(t *testing.T) {
	worked := 0
	property.Check(t, func(rt *rapid.T) {
		for range 20 {
			pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(rt, "part") }
			number := func() string {
				return pick("0", "1", "3", "-4", "17", "010", "N", "$N", "N-1", "2*N", "i", "ALIAS", "unset")
			}
			post := pick("i++", "++i", "i--", "i+="+number(), "i-="+number(), "i*=2")
			head := fmt.Sprintf("for ((i=%s; i%s%s; %s))", number(), pick("<", "<=", ">", ">=", "!="), number(), post)
			code, err := Parse(head + "; do :; done")
			if err != nil {
				rt.Fatal(err)
			}
			loop := code.Stmts[0].Cmd.(*syntax.ForClause).Loop.(*syntax.CStyleLoop)
			scope := &Scope{}
			scope.Assign("N", "12")
			scope.Assign("ALIAS", "i")

			got, gotErr := scope.Count(loop, "i", 20)
			want, wantErr := scope.countByRunning(loop, "i", 20)
			if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || !slices.Equal(got, want) {
				rt.Fatalf("%s gives %v, %v; run, it gives %v, %v", head, got, gotErr, want, wantErr)
			}
			if _, _, _, ok := scope.evenCount(loop, "i"); ok {
				worked++
			}
		}
	})
	if worked == 0 {
		t.Error("no loop was worked out")
	}
}
