package sbatch

import (
	"fmt"
	"strings"
	"testing"
)

func TestCountGPUs(t *testing.T) {
	for list, want := range map[string]int{
		"N/A": 0, "gpu:2": 2, "gres:gpu": 1, "gres:gpu:K20": 1, "gres/gpu:K20:2,gres/gpu:a100:1": 3,
		"cpu=4,mem=1G,gres/gpu=2,gres/gpu:a100=2": 2, "gres/gpumem=9": 0,
	} {
		if got := CountGPUs(list); got != want {
			t.Errorf("%s: got %d, want %d", list, got, want)
		}
	}
}

func TestArgumentsForARealSbatch(t *testing.T) {
	args := strings.Fields("--site-plugin x --gres gpu:1 -J -N2 --comment --array --gres=gpu:a100,tmp:9 -vG2 --nod")
	rest, gres := CutGres(args)
	if got := fmt.Sprint(rest, gres); got != "[--site-plugin x -J -N2 --comment --array -vG2 --nod] [gpu:a100 tmp:9]" {
		t.Errorf("CutGres gives %s", got)
	}
	if got := FindFlag(args, "nodes", "array", "gpus"); got != "--gpus" {
		t.Errorf("FindFlag gives %q; the values of other options are no options", got)
	}
}
