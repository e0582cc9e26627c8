package task

import "testing"

func TestAnEditKeepsOnlyParametersThatStillHold(t *testing.T) {
	original := &Task{Command: "fit --lr 1 --epochs 10", Options: NewOptions()}
	original.Params = paramsFrom([]Param{{"lr", "1"}}, "")
	for command, want := range map[string]string{"fit --lr 1 --epochs 20 --amp": "lr=1", "fit --lr 1.5 --epochs 10": ""} {
		if got := ParamList(WithCommand(original, command).Params.List()).String(); got != want {
			t.Errorf("%s: got %q, want %q", command, got, want)
		}
	}
}
