package queue

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

const arrayScript = "#!/bin/bash\n#SBATCH --array=1-3\ntrue\n"

// awayFor moves a file or folder out of sight while during runs.
func (q *liveQueue) awayFor(path string, during func()) {
	q.must(os.Rename(path, path+".away"))
	during()
	q.must(os.Rename(path+".away", path))
}

func (q *liveQueue) waitingIDs() (ids []int64) {
	for _, t := range q.Waiting() {
		ids = append(ids, t.ID)
	}
	return ids
}

func TestStartsOutlastAFileThatIsAway(t *testing.T) {
	for name, c := range map[string]struct{ file, before, after string }{
		"an array":           {"q.txt", "sbatch ", "/job.sh\n"},
		"an array in a loop": {"q.txt", "for s in a; do sbatch ", "/job.sh $s; done #gq each\n"},
		"an array in YAML":   {"q.yaml", "- sbatch ", "/job.sh\n"},
		"a glob":             {"q.yaml", "- run: a {f}\n  matrix: {f: {glob: ", "/*.sh}}\n"},
	} {
		for how, reread := range map[string]func(*liveQueue){
			"a restart": func(q *liveQueue) { q.restart(); q.restart() },
			"a save": func(q *liveQueue) {
				q.must(os.WriteFile(q.path, []byte("# edited\n"+q.text()), 0o600))
				q.settle()
			},
		} {
			t.Run(name+" and "+how, func(t *testing.T) {
				disk := t.TempDir()
				q := newQueue(t, c.file, c.before+disk+c.after)
				for _, script := range []string{"job.sh", "other.sh", "third.sh"} {
					q.must(os.WriteFile(filepath.Join(disk, script), []byte(arrayScript), 0o600))
				}
				q.restart()
				q.startNext(2)
				left := q.commands()

				q.awayFor(disk, func() { reread(q) })
				q.restart()
				q.wants(left...)
				if ids := q.waitingIDs(); !slices.Equal(ids, []int64{3}) || q.Waiting()[0].Problem != "" {
					t.Errorf("the tasks %v wait, want a valid task 3", ids)
				}
			})
		}
	}
}

func TestAStaleSaveOfAnArrayWhoseScriptIsAway(t *testing.T) {
	script := filepath.Join(t.TempDir(), "job.sh")
	q := newQueue(t, "q.txt", "sbatch "+script+"\nlast\n")
	q.must(os.WriteFile(script, []byte(arrayScript), 0o600))
	q.restart()
	loaded := q.text()
	q.startNext(3)

	q.awayFor(script, func() {
		for _, edit := range []string{"# once\n", "# twice\n"} {
			q.must(os.WriteFile(q.path, []byte(loaded+edit), 0o600))
			q.wants("last")
		}
	})
	q.restart()
	q.wants("last")
}

func TestASweepFileIsRefusedByName(t *testing.T) {
	for name, text := range map[string]string{
		"sweep.yaml": "program: fit.py\nmethod: grid\nparameters:\n  lr:\n    values: [1, 2]\ncommand:\n- ${env}\n- python\n",
		"sweep.yml":  `{"method": "bayes", "parameters": {"lr": {"min": 0, "max": 1}}}` + "\n",
		"sweep.txt":  "---\nparameters:\n  lr: {value: 1}\nprogram: fit.py\n",
	} {
		q := newQueue(t, name, text)
		q.fails(q.open(), "W&B sweep")
		_, _, err := Check(q.path, Config{})
		q.fails(err, "W&B sweep")
		if q.text() != text {
			t.Errorf("%s now holds %q", name, q.text())
		}
	}
}
