package taskfile

import (
	"fmt"
	"strings"
	"testing"

	"gpuqueue/internal/task"
)

// splitReadings show each task as its set-up, command, options, and the places of the tasks that prev means.
var splitReadings = []struct{ text, want string }{
	{"#gq each split gpus=2\nfor s in 1 2; do\n  fit $s #gq name=fit$s\n  # a note\n  #gq after=prev\n  #gq gpus=0\n  score $s\ndone\n",
		"s=1|fit 1|name=fit1 gpus=2\ns=1|score 1|gpus=0 after=prev [0:1]\ns=2|fit 2|name=fit2 gpus=2\ns=2|score 2|gpus=0 after=prev [2:3]"},
	{"for s in 1 2; do a $s; b & done #gq each split after-any=prev\n",
		"s=1|a 1|after-any=prev\ns=1|s=1; b|after-any=prev [0:1]\ns=2|a 2|after-any=prev\ns=2|s=2; b|after-any=prev [2:3]"},
	{"  #gq each split\n  for s in 1; do\n a $s\n cd x$s; out=y\n ! b $s $out # why #gq name=b\n cd ..\n wait\ndone\n",
		"s=1|a 1|\ns=1;cd x$s;out=y|! b 1 $out|name=b"},
	{"#gq each split after=prev\nfor m in p; do\n  prep $m\n  for s in 1 2; do #gq name=$m-$s\n    fit $m $s\n  done #gq time=1h\n  sum $m #gq after=$m-*\ndone\n",
		"m=p|prep p|after=prev\nm=p;s=1|fit p 1|name=p-1 after=prev time=1h [0:1]\nm=p;s=2|fit p 2|name=p-2 after=prev time=1h [0:1]\nm=p|sum p|after=prev,p-* [1:3]"},
	{"#gq each split\nfor s in 1; do\n  cat <<E | a #gq name=h\n$s #gq no\nE\n  { b $s\n  c; } #gq name=g\n  for i in *; do d $s; done #gq task\n  prepare #gq setup\n  . run.sh $s #gq task\ndone\n",
		"s=1|cat <<E | a\n1 #gq no\nE|name=h\ns=1|{ b 1\n  c; }|name=g\ns=1|for i in *; do d 1; done|\ns=1;prepare|. run.sh 1|"},
	{"#gq each split\r\nfor s in 1; do\r\n  a $s #gq name=a\r\n  b $s #gq name=b\r\ndone\r\n", "s=1|a 1|name=a\ns=1|b 1|name=b"},
}

func TestSplitMakesATaskOfEachStatement(t *testing.T) {
	for _, c := range splitReadings {
		chunks := readTextChunks(t, c.text)
		var got []string
		for i, made := range chunks[0].Tasks {
			var options []string
			for _, key := range []string{"name", "gpus", "after", "after-any", "time"} {
				if value := made.Typed(key); value != "" {
					options = append(options, key+"="+value)
				}
			}
			if made.Problem == "" && task.WaitsForPrev(made) && chunks[0].Prev[i].To > 0 {
				options = append(options, fmt.Sprintf("[%d:%d]", chunks[0].Prev[i].From, chunks[0].Prev[i].To))
			}
			got = append(got, strings.Join(made.Setup.Statements(), ";")+"|"+made.Command+"|"+strings.Join(options, " ")+made.Problem)
		}
		if got := strings.Join(got, "\n"); got != c.want {
			t.Errorf("%q gives\n%s\nwant\n%s", c.text, got, c.want)
		}
	}
}
