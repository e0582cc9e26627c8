package pitfall_test

import (
	"strings"
	"testing"

	"gpuqueue/internal/taskfile"
)

// expect checks the warnings of each file against a part of the one that it should raise, or "" for none.
func expect(t *testing.T, parse taskfile.Parser, want string, files ...string) {
	t.Helper()
	for _, text := range files {
		chunks, err := parse(text+"\n", taskfile.Config{})
		if err != nil {
			t.Fatal(err)
		}
		var said []string
		for _, c := range chunks {
			said = append(said, c.Warnings...)
			for _, task := range c.Tasks {
				said = append(append(said, task.Warnings...), task.Problem)
			}
		}
		if got := strings.Join(said, ""); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q warns %q, want %q", text, got, want)
		}
	}
}

func TestLinesThatOnlyWorkInOrder(t *testing.T) {
	text := taskfile.ParseText
	expect(t, text, "$! names no job", "serve &\nP=$!", "export P=${!}", "PIDS+=($!)", `echo "$!" > pid`, "kill $!")
	expect(t, text, "$? is not", "a\nRC=$?", "if [ $? -ne 0 ]; then echo failed; exit 1; fi")
	expect(t, text, "may run before", "kill $P", "kill -9 $(cat pid) 2>/dev/null || true", "pkill -f serve", "killall python; sleep 5",
		"ps ax | grep serve | awk '{print $1}' | xargs kill", "stop() { kill $P; }\nstop")
	expect(t, text, "does not hold back", "until curl -s localhost:8000; do sleep 1; done", "while [ ! -f ready ]; do\n echo waiting\n sleep 5\ndone",
		"while kill -0 $P; do sleep 1; done", "for i in {1..60}; do if nc -z localhost 80; then break; fi; sleep 1; done",
		"timeout 60 bash -c 'until curl -s x; do sleep 1; done'", "while ! python -c 'connect()'; do sleep 1; done", "until docker logs x | grep -q up; do sleep 1; done",
		"ready() { while ! grep -q up log; do sleep 2; done; }\nready")
	expect(t, text, "", "{\nserve &\nP=$!\nuntil curl x; do sleep 1; done\nask\nkill $P\n}", "a; echo $?", "a || exit $?", "f() { kill $!; return $?; }",
		"until train; do sleep 9; done", "pkill serve #gq after=ask", "kill 1234 #gq task", "up() { serve & }\nup; ask; kill $!", "wait $!")
}

func TestTasksThatWouldWriteOneFile(t *testing.T) {
	text := taskfile.ParseText
	expect(t, text, "several tasks write", "a > log\nb > ./log", "a &> log &\nb 2>&1 | tee log", "L=x.log\na >| $L\nb 2> \"${L}\"",
		"#gq each\nfor s in 1 2; do for r in a b; do fit $r > $s.log; done; done", "go() { fit $1 > fit.log; }\ngo 1\ngo 2",
		"cd $WORK\na > log\nb > log", "cd x && a > log\nb > x/log",
		"source env.sh\na > $LOGS/x\nb > $LOGS/x", "L=${L:-out}/x\na | tee $L\nb | tee $L")
	expect(t, text, "from the clock", "a > $(date +%s).log\nb > $(date +%s).log", "a --out \"runs/`date +%F_%H%M`\"\nb --out runs/$(date +%F_%H%M)",
		"#gq each\nfor s in 1 2; do T=$(date +%H%M%S); fit $s --out runs/$T; done")
	expect(t, text, "", "a > log; b > log", "a >> log\nb | tee -a log", "a > /dev/null 2>&1\nb > /dev/null 2>&1", "a > {id}.log\nb > {id}.log",
		"a > log\nwait\nb > log", "a > log\nb > log #gq after=prev", "a > log #gq dir=x\nb > log", "cd x\na > log\ncd ../y\nb > log",
		"source a.sh\na > $L\nsource b.sh\nb > $L", "a > $RANDOM\nb > $RANDOM", "a > ${L:-a}\nb > ${L:-b}",
		"#gq each\nfor i in 0 1; do A=(a b); fit > ${A[i]}; done",
		"cd $A\na > log\ncd $B\nb > log", "L=1\na > $L\nL=2\nb > $L", "a > $$.log\nb > $$.log", "go() { fit > $1.log; }\ngo 1\ngo 2",
		"a > a$(date +%s)\nb > b$(date +%s)", "a $(date +%s%N)\nb $(date +%s%N)", "a --day $(date +%F)\nb --day $(date +%F)",
		"echo $(date); a\necho $(date); b", "#gq each\nfor s in 1 2; do cd $s; fit > log; done", "a > $S #gq env=S=1\nb > $S #gq env=S=2")
	expect(t, taskfile.ParseYAML, "several tasks write", "- a > log\n- b > log", "- run: a {s} > log\n  matrix: {s: [1, 2]}")
	expect(t, taskfile.ParseYAML, "", "- run: a > {s}.log\n  matrix: {s: [1, 2]}")
}

func TestMultirun(t *testing.T) {
	expect(t, taskfile.ParseText, "Hydra", "python fit.py --multirun lr=1,2", "python fit.py -m lr=1,2", "python -m lab.fit model=a,b -m",
		"python fit.py -m \\\n  '+seed=range(5)'", "python fit.py hydra.mode=MULTIRUN", "python fit.py -m --config-name x db=a,b")
	expect(t, taskfile.ParseYAML, "Hydra", "- python fit.py -m lr=1,2")
	expect(t, taskfile.ParseText, "", "python -m fit ids=1,2", "fit -m resnet --ids=1,2", "python fit.py -m lr=1", "fit --multirun #gq task")
}

func TestHeadings(t *testing.T) {
	const above = "conda activate ml\n" // after which no program can be called missing
	for _, heading := range []string{
		"2、微调", "微调", "训练 ResNet：", "第1步：准备数据", "학습 실행", "Обучение модели", "تدريب", "【実験】", "Étape 2", "Schritt eins", "Training", "training:",
		"Step 1: prepare the data", "1. Train", "2.1 Evaluate", "=== results ===", "**Stage two**", "[baseline]", "// old runs", "* first",
	} {
		expect(t, taskfile.ParseText, "heading", above+heading)
	}
	expect(t, taskfile.ParseText, "", "python 训练.py", "./训练.sh", "实验/run.sh", "Rscript fit.R", "Xvfb :99", "NAME=微调 fit", "训练() { fit; }\n训练", "echo done:",
		"7z x a.7z", "[ -f x ] && fit", "$RUN 微调", "make all", "TRAIN #gq task")
}
