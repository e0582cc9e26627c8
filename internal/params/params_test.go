package params

import (
	"slices"
	"testing"

	"gpuqueue/internal/task"
)

func TestWordsOfACommand(t *testing.T) {
	for command, want := range map[string]string{
		"python train.py --lr 1e-3 --seed=01 wd=0.10":           "lr=1e-3 seed=01 wd=0.10",
		"fit -b 32 --shift -1.5 --betas 0.9 0.99 data":          "b=32 shift=-1.5 betas=0.9 0.99",
		"fit --amp --lr 1 --compile":                            "amp=yes lr=1 compile=yes",
		"fit --opts optim.lr=1 +trainer/gpu=a ++x=[1,2]":        "opts=yes optim.lr=1 trainer/gpu=a x=[1,2]",
		`fit --note "a b" --expr 'x=1' --out "$HOME/a"`:         `note=a b expr=x=1 out="$HOME/a"`,
		"lr='1 2'; CUDA_VISIBLE_DEVICES=1 SEED=3 fit > out=1":   "lr=1 2 SEED=3",
		"fit --seed 1 --tag a --tag b && eval --seed 1 | tee x": "seed=1 tag=a,b",
		"bash -c 'fit --lr 2'":                                  "lr=2",
		"fit --at $(date --iso=s) -- x":                         "at=$(date --iso=s)",
		"fit --open 'quote":                                     "",
	} {
		if got := Of(Task{Command: command}).String(); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}

func inLoop(command, lr, seed string) Task {
	return Task{Command: command, Variables: task.ParamList{{Name: "lr", Value: lr}, {Name: "seed", Value: seed}}}
}

func TestOnlyWordsThatDifferAreParameters(t *testing.T) {
	var got []string
	for _, list := range Among([]Task{
		inLoop("fit --data d --lr 1 --rng 7", "1", "7"),
		{Command: "fit --data d --lr 5 --rng 7"},
		{Command: "fit --data=d --lr 1 --rng 7 --dropout 0.1"},
	}) {
		got = append(got, list.String())
	}
	if want := []string{"lr=1 seed=7", "lr=5", "lr=1 dropout=0.1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachSweepOfAListingHasItsOwnLabels(t *testing.T) {
	got := Labels([]Task{
		inLoop("fit 1 1", "1", "1"),
		inLoop("fit 1 2", "1", "2"),
		{Command: "python a.py --data d --wd 1"},
		{Command: "python a.py --data d --wd 2"},
		{Command: "python plot.py --out x"},
	})
	want := []Label{{"lr=1 seed=1", "seed=1"}, {"lr=1 seed=2", "seed=2"}, {"wd=1", "wd=1"}, {"wd=2", "wd=2"}, {}}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
