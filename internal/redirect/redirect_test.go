package redirect

import (
	"testing"

	"gpuqueue/queue"
)

func TestOf(t *testing.T) {
	for command, want := range map[string]string{
		"fit":                                "",
		"fit > a.log":                        "/p/a.log",
		"fit >> a.log":                       "/p/a.log, appended",
		"fit > runs/{id}-{gpu} 2>&1":         "/p/runs/7-2",
		"lr=3; cd sub && fit &> \"out $lr\"": "/p/sub/out 3",
		"fit 2> a.log":                       "",
		"fit > a.jsonl":                      "",
		"fit 2>&1 > a.jsonl":                 "",
		"fit > /dev/null 2>&1":               "",
		"fit > $(date +%s).log":              "",
		"cd $(mktemp -d) && fit > a.log":     "",
		"echo go > a.log; fit":               "",
		"fit '>' a.log":                      "",
	} {
		got, appends := Of(&queue.Task{ID: 7, Command: command, Options: queue.NewOptions()}, "/p", []int{2})
		if appends {
			got += ", appended"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
