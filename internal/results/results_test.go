package results

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"testing"

	"gpuqueue/dispatch"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/task"
)

// runsOf makes runs from lines such as "lr=1 seed=2 | acc=0.5". A word without = is the state, or after @ the name.
func runsOf(lines ...string) (runs []Run) {
	for i, line := range lines {
		run := Run{TaskStatus: dispatch.TaskStatus{ID: new(int64(i + 1)), State: dispatch.Done, Attempts: 1}}
		params, metrics, _ := strings.Cut(line, "|")
		for _, word := range strings.Fields(params) {
			switch name, value, isParam := strings.Cut(word, "="); {
			case isParam:
				run.Params = append(run.Params, task.Param{Name: name, Value: value})
			case word[0] == '@':
				run.Name = word[1:]
			default:
				run.State = dispatch.State(word)
			}
		}
		for _, word := range strings.Fields(metrics) {
			name, value, _ := strings.Cut(word, "=")
			number, _ := strconv.ParseFloat(value, 64)
			run.Metrics = append(run.Metrics, reading.Metric{Name: name, Value: number})
		}
		runs = append(runs, run)
	}
	return runs
}

func build(t *testing.T, runs []Run, o Options) Table {
	t.Helper()
	table, err := Build(runs, o)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestTables(t *testing.T) {
	seed := []string{"seed"}
	for name, c := range map[string]struct {
		runs    []string
		options Options
		csv     string // with spaces between its lines
		notes   []string
	}{
		"numbers are ordered as numbers, and stay as typed": {
			runs:    []string{"lr=10", "lr=auto", "lr=9", "", "lr=1e-3", "lr=-1"},
			options: Options{Sort: "lr"},
			csv:     "id,state,lr 6,done,-1 5,done,1e-3 3,done,9 1,done,10 2,done,auto 4,done,",
		},
		"NaN is last going down": {
			runs:    []string{"| loss=NaN", "| loss=1", "| loss=Inf", "", "| loss=2"},
			options: Options{Sort: "-loss"},
			csv:     "id,state,loss 5,done,2 2,done,1 4,done, 1,done,NaN 3,done,Inf",
			notes:   []string{"NaN or infinite in tasks 1,3: loss"},
		},
		"NaN is last going up": {
			runs:    []string{"| loss=NaN", "| loss=2", "| loss=1"},
			options: Options{Sort: "loss"},
			csv:     "id,state,loss 3,done,1 2,done,2 1,done,NaN",
			notes:   []string{"task 1"},
		},
		"the default leaves out counters, constants and echoes": {
			runs: []string{"wd=1 | epoch=1 wd=1 classes=9 loss=1 val_acc=1", "wd=2 | epoch=2 wd=2 classes=9 loss=2 val_acc=2"},
			csv:  "id,state,wd,val_acc,loss 1,done,1,1,1 2,done,2,2,2",
		},
		"equal runs still show their metrics": {
			runs: []string{"| epoch=1 loss=1", "| epoch=2 loss=1"},
			csv:  "id,state,loss 1,done,1 2,done,1",
		},
		"the metric sorted by is shown": {
			runs:    []string{"| a=1 b=2", "| a=2 b=1"},
			options: Options{Metrics: []string{"a"}, Sort: "b"},
			csv:     "id,state,a,b 2,done,2,1 1,done,1,2",
		},
		"names are shared": {
			runs:    []string{"id=x lr=1 | lr=0.2", "id=y lr=2 | lr=0.1"},
			options: Options{Metrics: []string{"lr"}, Sort: "metric:lr"},
			csv:     "id,state,param:id,lr,metric:lr 2,done,y,2,0.1 1,done,x,1,0.2",
		},
		"means are of done tasks": {
			runs:    []string{"lr=1 seed=1 | acc=1", "lr=1 seed=2 | acc=2", "seed=3 lr=1 | acc=3", "failed lr=1 seed=4 | acc=90", "lr=2 seed=1 | acc=5", "| acc=70"},
			options: Options{MeanOver: seed, Sort: "-acc"},
			csv:     "lr,acc,acc_std,n 2,5,,1 1,2,1,3",
			notes:   []string{"task 4 (failed)", "task 6 (no seed)"},
		},
		"a mean hides no NaN": {
			runs:    []string{"seed=1 | loss=1", "seed=2 | loss=NaN"},
			options: Options{MeanOver: seed},
			csv:     "loss,loss_std,n NaN,NaN,2",
			notes:   []string{"task 2: loss"},
		},
		"n counts those that printed": {
			runs:    []string{"seed=1 | a=0.1 b=1", "seed=2 | a=0.1", "seed=3 | a=0.1", "seed=4 | c=1"},
			options: Options{MeanOver: seed, Metrics: []string{"a,b"}},
			csv:     "a,a_std,b,b_std,n 0.1,0,1,,3",
			notes:   []string{"task 4 (no a, b)", "tasks 2-3 printed no b"},
		},
		"names may hold the seed": {
			runs:    []string{"@r1-fit1 seed=1 | acc=1", "@eval1 seed=1 | acc=5", "@r1-fit2 seed=2 | acc=1", "@eval2 seed=2 | acc=5"},
			options: Options{MeanOver: seed},
			csv:     "name,acc,acc_std,n r1-fit*,1,0,2 eval*,5,0,2",
		},
		"digits in a name need not be the seed": {
			runs:    []string{"@v1 seed=1 | acc=1", "@v1 seed=2 | acc=1", "@v2 seed=1 | acc=5", "@v2 seed=2 | acc=5"},
			options: Options{MeanOver: seed},
			csv:     "name,acc,acc_std,n v1,1,0,2 v2,5,0,2",
		},
		"two methods over the same seeds stay apart": {
			runs:    []string{"@ours seed=1 | a=1", "@ours seed=2 | a=1", "@base seed=1 | a=3", "@base seed=2 | a=3"},
			options: Options{MeanOver: seed},
			csv:     "name,a,a_std,n ours,1,0,2 base,3,0,2",
		},
		"a name for each seed parts nothing": {
			runs:    []string{"@fit1 seed=1 | a=1", "@fit2 seed=2 | a=1"},
			options: Options{MeanOver: seed},
			csv:     "a,a_std,n 1,0,2",
		},
		"a run that was made twice is told of": {
			runs:    []string{"seed=1 | a=1", "seed=1 | a=1"},
			options: Options{MeanOver: seed},
			csv:     "a,a_std,n 1,0,2",
			notes:   []string{"tasks 1-2 have the same parameters"},
		},
		"a path that repeats the seed parts nothing": {
			runs:    []string{"lr=1 seed=1 out=r/1-1 | a=1", "lr=1 seed=2 out=r/1-2 | a=1", "lr=2 seed=1 out=r/2-1 | a=2", "lr=2 seed=2 out=r/2-2 | a=2"},
			options: Options{MeanOver: seed},
			csv:     "lr,a,a_std,n 1,1,0,2 2,2,0,2",
		},
		"a text that happens to hold the seed still counts": {
			runs:    []string{"seed=1 net=r101 | a=1", "seed=0 net=r101 | a=1", "seed=1 net=v10 | a=2", "seed=0 net=v10 | a=2"},
			options: Options{MeanOver: seed},
			csv:     "net,a,a_std,n r101,1,0,2 v10,2,0,2",
		},
		"a path that goes with the seed in another way": {
			runs:    []string{"seed=1 out=a | a=1", "seed=2 out=b | a=1"},
			options: Options{MeanOver: seed},
			csv:     "out,a,a_std,n a,1,,1 b,1,,1",
			notes:   []string{"--mean-over seed,NAME"},
		},
		"is averaged away on request": {
			runs:    []string{"seed=1 out=a | a=1", "seed=2 out=b | a=1"},
			options: Options{MeanOver: []string{"seed,out"}},
			csv:     "a,a_std,n 1,0,2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := build(t, runsOf(c.runs...), c.options)
			if got := strings.Join(strings.Fields(table.CSV()), " "); got != c.csv {
				t.Errorf("got  %s\nwant %s", got, c.csv)
			}
			if len(table.Notes) != len(c.notes) {
				t.Fatalf("the notes are %q, want %q", table.Notes, c.notes)
			}
			for i, want := range c.notes {
				if !strings.Contains(table.Notes[i], want) {
					t.Errorf("the note %q lacks %q", table.Notes[i], want)
				}
			}
		})
	}
}

func TestUnknownNamesGetTheNearOnes(t *testing.T) {
	runs := runsOf("seed=1 | val_acc=1 train_acc=1 loss=1")
	for want, o := range map[string]Options{
		`--metric: no chosen task has the metric "acc"; did you mean "val_acc" or "train_acc"?`: {Metrics: []string{"acc"}},
		`--metric: no chosen task has the metric "bleu"; they have val_acc, train_acc, loss`:    {Metrics: []string{"bleu"}},
		`--sort: no chosen task has the metric or parameter "lsos"; did you mean "loss"?`:       {Sort: "-lsos"},
		`--mean-over: no chosen task has the parameter "sed"; did you mean "seed"?`:             {MeanOver: []string{"sed"}},
	} {
		if _, err := Build(runs, o); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	for _, c := range []struct{ value, csv, md, latex string }{
		{"-1e-3", "-1e-3", "-1e-3", "-1e-3"},
		{"=SUM(A1)", "'=SUM(A1)", "=SUM(A1)", "=SUM(A1)"},
		{"-1+cmd|x", "'-1+cmd|x", `-1+cmd\|x`, `-1+cmd\textbar{}x`},
		{"\t@a", "' @a", " @a", " @a"},
		{"<b>&", "<b>&", "&lt;b&gt;&amp;", `\textless{}b\textgreater{}\&`},
		{"_a_b_ 5%", "_a_b_ 5%", `\_a_b\_ 5%`, `\_a\_b\_ 5\%`},
		{`\input{x}`, `\input{x}`, `\\input{x}`, `\textbackslash{}input\{x\}`},
		{"[a](b)", "[a](b)", `\[a\](b)`, "{[}a](b)"},
		{"\x1b[2J\n", `\x1b[2J\n`, `\\x1b\[2J\\n`, `\textbackslash{}x1b{[}2J\textbackslash{}n`},
	} {
		runs := runsOf("")
		runs[0].Params = task.ParamList{{Name: "p", Value: c.value}}
		table := build(t, runs, Options{})
		for got, want := range map[string]string{table.CSV(): "done," + c.csv + "\n", table.Markdown(): "done | " + c.md + " |\n", table.LaTeX(): "done & " + c.latex + ` \\`} {
			if !strings.Contains(got, want) {
				t.Errorf("%q: %q lacks %q", c.value, got, want)
			}
		}
	}

	if got := build(t, runsOf("| @x=-2"), Options{}).CSV(); got != "id,state,'@x\n1,done,-2\n" {
		t.Errorf("a heading is not kept as text: %q", got)
	}
}

func TestJSONHasEveryMetricAndNoNaN(t *testing.T) {
	runs := runsOf("seed=1 b=x a=y | m=1 z=NaN", "seed=2 b=x a=y | m=1 z=1")
	for want, o := range map[string]Options{
		`{"id":1,"name":"","state":"done","code":"","params":{"seed":"1","b":"x","a":"y"},"metrics":{"m":1,"z":null}}`: {Metrics: []string{"m"}},
		`{"id":null,"name":"","state":"done","code":"","params":{"b":"x","a":"y"},"metrics":{"m":1,"m_std":0,"z":null,"z_std":null},"n":2,"ids":[1,2]}`: {
			MeanOver: []string{"seed"},
		},
	} {
		if got, err := json.Marshal(build(t, runs, o).Records()[0]); err != nil || string(got) != want {
			t.Errorf("got  %s (%v)\nwant %s", got, err, want)
		}
	}
	if got := Finite(math.MaxFloat64); got == nil || math.IsInf(*got, 0) {
		t.Error("the largest float is not kept")
	}
}
