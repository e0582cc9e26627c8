package task_test

import (
	"strings"
	"testing"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

func TestOnlyAPlainCommandHasAnArgv(t *testing.T) {
	for file, want := range map[string]string{
		"python  train.py --lr=1e-3 a/b,c": "python|train.py|--lr=1e-3|a/b,c",
		"python a.py #gq gpus=2":           "python|a.py",
		"python 'a b'":                     "",
		"python *.py":                      "",
		"python ~/a.py":                    "",
		"python a.py {gpu}":                "",
		"python a.py > out":                "",
		"A=1 python a.py":                  "",
		"echo hello":                       "",
		"time python a.py":                 "",
		"setsid python a.py":               "",
		"cd there\npython a.py":            "",
	} {
		chunks, err := taskfile.ParseText(file+"\n", taskfile.Config{Dir: "/"})
		if err != nil {
			t.Fatal(err)
		}
		tk := chunks[len(chunks)-1].Tasks[0]
		program, err := task.Prepare(tk, task.Launch{Dir: "/"})
		if got := strings.Join(program.Argv, "|"); err != nil || got != want {
			t.Errorf("%q: argv %q, error %v; want %q", file, got, err, want)
		}
		if program, _ := task.Prepare(tk, task.Launch{Dir: "/", Append: "--more"}); program.Argv != nil {
			t.Errorf("%q: argv %q leaves out what is appended", file, program.Argv)
		}
	}
}
