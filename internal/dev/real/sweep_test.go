//go:build real

package real

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gpuqueue/internal/dev/testgpu"
)

// A shell's loop echoes four runs into the file, and the script is edited while most of them wait.
// The table's means must be those of what the script saved, and all from the code as it was queued.
func TestASweepFromEchoToATableOfMeans(t *testing.T) {
	bin := t.TempDir()
	if output, err := exec.Command("go", "build", "-o", bin, "gpuqueue").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	m := testgpu.New(t, 1)
	project := filepath.Join(m.Home, "project")
	command := func(script string) *exec.Cmd {
		return m.Command("bash", "-ec", fmt.Sprintf("PATH=%s:%s:$PATH; cd %s; %s", bin, os.Getenv("REAL_BIN"), project, script))
	}
	sh := func(script string) string {
		t.Helper()
		output, err := command(script).CombinedOutput()
		if err != nil {
			logs, _ := command("tail -n 30 ~/.task_queue.txt.gpuqueue/logs/*").CombinedOutput()
			t.Fatalf("%s: %v: %s\n%s", script, err, output, logs)
		}
		return string(output)
	}

	write(t, project+"/fit.py", string(must(os.ReadFile("testdata/fit.py"))))
	write(t, m.Home+"/task_queue.txt", "")
	sh("git init -q; git add .; git -c user.name=u -c user.email=u@example.com commit -qm first")
	runner := command("exec gpuqueue")
	if err := runner.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = runner.Process.Kill()
		_ = runner.Wait()
	})

	sh(`for lr in 1e-1 1e-3; do for seed in 1 2; do
		echo "python fit.py --lr $lr --seed $seed --out runs/$lr-$seed #gq name=sweep snapshot=yes time=3m"
	done; done >> ~/task_queue.txt`)
	m.Until("every task to have its snapshot", func() bool {
		return sh(`gpuqueue status --json 2>/dev/null | grep -c '"code": "[^"]' || :`) == "4\n"
	})
	sh(`sed -i 's/^EPOCHS = .*/EPOCHS = 1/' fit.py`)
	if waiting := sh("gpuqueue status --state waiting"); !strings.Contains(waiting, "--seed") {
		t.Fatalf("the edit came after every start:\n%s", waiting)
	}
	sh("gpuqueue wait sweep")

	table := sh("gpuqueue results sweep --mean-over seed")
	t.Logf("\n%s\n%s", sh("gpuqueue results sweep --sort -val_acc"), table)
	if strings.Contains(table, "different code") {
		t.Error("the tasks ran different code")
	}
	checkMeans(t, project, sh("gpuqueue results sweep --metric val_acc --mean-over seed --format csv 2>/dev/null"))

	// The same line without a snapshot runs the edit, and the table says so.
	sh(`echo "python fit.py --lr 1e-1 --seed 3 --out runs/1e-1-3 #gq name=sweep" >> ~/task_queue.txt; gpuqueue wait`)
	if table := sh("gpuqueue results sweep --mean-over seed"); !strings.Contains(table, "different code") {
		t.Errorf("nothing tells of the edit:\n%s", table)
	}
	if diff := sh("gpuqueue show 5 --diff"); !strings.Contains(diff, "+EPOCHS = 1") {
		t.Errorf("the difference is:\n%s", diff)
	}
}

func checkMeans(t *testing.T, project, table string) {
	rows := must(csv.NewReader(strings.NewReader(table)).ReadAll())
	if len(rows) != 3 || strings.Join(rows[0], ",") != "lr,val_acc,val_acc_std,n" {
		t.Fatalf("the table is:\n%s", table)
	}

	for _, row := range rows[1:] {
		var saved [2]struct {
			Epochs   int
			Accuracy float64
		}
		for i := range saved {
			data := must(os.ReadFile(fmt.Sprintf("%s/runs/%s-%d/score.json", project, row[0], i+1)))
			if err := json.Unmarshal(data, &saved[i]); err != nil || saved[i].Epochs != 5 {
				t.Errorf("a run saved %s (%v), and so not from the code that was queued", data, err)
			}
		}

		a, b := saved[0].Accuracy, saved[1].Accuracy
		for i, want := range []float64{(a + b) / 2, math.Abs(a-b) / math.Sqrt2, 2} {
			if got := must(strconv.ParseFloat(row[1+i], 64)); math.Abs(got-want) > 1e-4 {
				t.Errorf("lr %s: %s is %v, want %v", row[0], rows[0][1+i], got, want)
			}
		}
	}
}
