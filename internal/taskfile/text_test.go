package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
)

func readTextChunks(t testing.TB, text string) []*Chunk {
	t.Helper()
	chunks, err := ParseText(text, Config{Dir: "/nonexistent"})
	if err != nil {
		t.Fatal(err)
	}
	var joined strings.Builder
	for _, c := range chunks {
		joined.WriteString(c.Text)
		if (c.Kind == TaskChunk) != (len(c.Tasks) > 0) {
			t.Fatalf("chunk %q of kind %d has %d tasks", c.Text, c.Kind, len(c.Tasks))
		}
	}
	if joined.String() != text {
		t.Fatalf("the chunks join to %q, not %q", joined.String(), text)
	}
	return chunks
}

func readTextTasks(t testing.TB, text string) (tasks []*task.Task) {
	t.Helper()
	for _, c := range readTextChunks(t, text) {
		tasks = append(tasks, c.Tasks...)
	}
	return tasks
}

// outline writes each chunk as a letter and its number of lines: Task, Invalid, Set-up, Wait or Plain. A + marks an open one.
func outline(chunks []*Chunk) string {
	var words []string
	for _, c := range chunks {
		letter := map[Kind]string{PlainChunk: "P", ContextChunk: "S", WaitChunk: "W", TaskChunk: "T"}[c.Kind]
		if c.Kind == TaskChunk && c.Tasks[0].Problem != "" {
			letter = "I"
		}
		words = append(words, fmt.Sprintf("%s%d%s", letter, strings.Count(c.Text, "\n"), map[Openness]string{Unfinished: "+"}[c.Open]))
	}
	return strings.Join(words, " ")
}

var textOutlines = []struct{ text, want string }{
	{"a\n\n# note\na\n", "T1 P1 P1 T1"},
	{"a \\\n  --x \\\n  --y\nb\n", "T3 T1"},
	{"a \\\n\nb\n", "T2 T1"},
	{"a &&\n  # why\n  b |\n c\nd\n", "T4 T1"},
	{"a; b & c\nd &\ne &> log\nf 2>&1\n", "T1 T1 T1 T1"},
	{"cat <<A <<-'B' | x\nbob's\nA\n\tdone\n\tB\nb\n", "T5 T1"},
	{"x <<< 'a'\necho $((1<<2))\n((i<<=1))\nb\n", "T1 T1 S1 T1"},
	{"bash -c '\nif\n'\nx --a=\"1\n2\"\n", "T3 T2"},
	{"bash -c '\necho '\"$X\"'\nb\n'\nc\n", "T4 T1"},
	{"a bob's\nb\nc al's\n", "I1 T1 I1"},
	{"a bob's \\\n --x\nb\n", "I2 T1"},
	{"for x in 1; do a bob's; done\nb\n", "I1 T1"},
	{"for x in 1; do\n a bob's\n b\ndone\nc\n", "I4 T1"},
	{"for x in 1 2\n a )\n b\ndone\nc\n", "I4 T1"},
	{"for x in 1; do\n if a; then\n b\ndone\nc\n", "I4 T1"},
	{"for ((i=0; i<2; i++)); do\n echo done\ndone\nb\n", "T3 T1"},
	{"case $x in\n (a|if) b;;\n done) c\n ;;\nesac\nd\n", "T5 T1"},
	{"x=$(case a in a) echo;; esac\n) b\nc\n", "T2 T1"},
	{"[[ a =~ (b|c) &&\n d < e ]] && f\ng\n", "T2 T1"},
	{"(\na\n)\n{\nb }\n}\n", "T3 T3"},
	{"a \"$(b \")\"\n)\" ${#c} ${d:-#} <(e\n)\nf\n", "T3 T1"},
	{"a (b\nc ${d\ne :)\ndone\nf\n", "I1 I1 I1 I1 T1"},
	{"```bash\na\n```\n", "I1 T1 I1"},
	{"a\nfor x in 1; do\nb\n", "T1 I2+"},
	{"a 'b\nc\n", "I2+"},
	{"a <<E\nb\n", "I2+"},
	{"a &&\n", "I1+"},
	{"a \\\n", "I1+"},
	{"a\\\n" + shell.BackslashFence + "b\n", "I2 T1"},
	{"a \\ # note\n" + shell.BackslashFence + "b\n", "I2 T1"},
	{"a \\ \n --x\nb\n", "I2 T1"},
	{"#gq gpus=2\n# note\n#gq time=1h\na\nb\n", "T4 T1"},
	{"a\n#gq gpus=2\n\n", "T1 S2+"},
	{"# #gq gpus=2\n# a #gq gpus=2\n# gq is short for gpuqueue\n", "P1 P1 P1"},
	{"A=1\nexport B=2 C\ncd x && mkdir -p y; . z\nconda activate ml\nmodule load cuda\neval \"$(x)\"\n", "S1 S1 S1 S1 S1 S1"},
	{"f() {\n a\n}\nfunction g\n{\n b\n}\nh()\n{ c; }\nA=(\n if # x\n)\n", "S3 S4 S2 S3"},
	{"cd x || exit 1\n[ -f x ] && . x\nif [ -d x ]; then cd x; fi\ncd x || { echo no; exit 1; }\n", "S1 S1 S1 S1"},
	{"cd x && a\nA=1 a\nmkdir x\nconda run a\neval a\ncd x && echo a\nset | a\ncd x || a\n. x &\n", "T1 T1 T1 T1 T1 T1 T1 T1 T1"},
	{"a #gq setup\nsource run.sh #gq task\n#gq reset\ncd x #gq gpus=2\n", "S1 T1 S1 S1"},
	{"a &\nwait\nwait $pid # x\nwait; a\nwait && a\na & wait\n", "T1 W1 W1 I1 I1 T1"},
	{"for x in 1; do a & done\nfor x in 1; do a & done #gq task\nwhile a; do b & done\n", "I1 T1 I1"},
	{"\u00a0\n# caf\xe9\na # caf\xe9\n", "P1 P1 T1"},
}

func TestTextIsCutIntoStatements(t *testing.T) {
	for _, c := range textOutlines {
		for _, text := range []string{c.text, strings.ReplaceAll(c.text, "\n", "\r\n")} {
			if got := outline(readTextChunks(t, text)); got != c.want {
				t.Errorf("%q reads as %s, want %s", text, got, c.want)
			}
		}
	}
}

func TestTextCommandLineAndResidue(t *testing.T) {
	chunks := readTextChunks(t, "cd x\r\n#gq name=n\r\n# why\r\n  for a in 1; do #gq gpus=2\r\n  # inner\r\n  b\r\ndone # note\r\nc '#gq'\r\n")
	tk := chunks[1].Tasks[0]
	if want := "for a in 1; do\n  # inner\n  b\ndone"; tk.Command != want || tk.Line != 2 || tk.Name != "n" || tk.GPUs != 2 {
		t.Errorf("got %q on line %d with %+v", tk.Command, tk.Line, tk.Options)
	}
	if want := "# why\r\n  # inner\r\n"; chunks[1].Residue != want {
		t.Errorf("residue %q, want %q", chunks[1].Residue, want)
	}
	if last := chunks[2].Tasks[0]; last.Command != "c '#gq'" || last.Line != 8 || !slices.Equal(last.Setup.Statements(), []string{"cd x"}) {
		t.Errorf("got %q on line %d after %q", last.Command, last.Line, last.Setup.Statements())
	}
}

func TestTextOptionSpellings(t *testing.T) {
	for _, text := range []string{
		"a #gq gpus=2 name=x", "a\t#GQ\tGPUS=2  Name='x'", "a # gq gpus = 2 name= x", "a #gq: gpus =2 name=\"x\" # big",
		"a # note #gq gpus=2 name=x", "#gq gpus=2\na #gq name=x", "  #gq\u00a0gpus=2\u00a0name=x\na",
	} {
		tk := readTextTasks(t, text+"\n")[0]
		if tk.Command != "a" || tk.GPUs != 2 || tk.Name != "x" || tk.Problem != "" || tk.Warnings != nil {
			t.Errorf("%q gives %+v with %+v", text, *tk, tk.Options)
		}
	}
	tk := readTextTasks(t, "a #gq gpus=2-4 vram=1G share=no device=0,1 device=A100 after=x,3-5 after=PREV priority=-2 time=90m "+
		"retries=3 dir=~/a\\ b env=A='1 2' env=B= log=$'x\\ny' mask=no sbatch='-p gpu --comment \"a b\"'\n")[0]
	got, _ := json.Marshal(tk.Options)
	const want = `{"gpus":2,"max_gpus":4,"vram":1073741824,"no_share":true,"devices":["0","1","A100"],"after":["x","3-5","prev"],` +
		`"priority":-2,"time":5400000000000,"retries":3,"dir":"~/a b","env":["A=1 2","B="],"log":"x\ny","no_mask":true,"sbatch":["-p","gpu","--comment","a b"]}`
	if string(got) != want {
		t.Errorf("got %s (%s)\nwant %s", got, tk.Problem, want)
	}
}

func TestOptionsSetLeavesCopiesAlone(t *testing.T) {
	shared := task.Options{Env: make([]string, 0, 4)}
	a, b := shared, shared
	if a.Set("env", "A=1") != nil || b.Set("ENV", "B=2") != nil || b.Set("env", "3") == nil {
		t.Fatal("unexpected result of Set")
	}
	if !slices.Equal(a.Env, []string{"A=1"}) || !slices.Equal(b.Env, []string{"B=2"}) {
		t.Errorf("got %q and %q", a.Env, b.Env)
	}
}

func TestTextProblemsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"a #gq gpu=2":         `did you mean "gpus"`,
		"a #gq mem=2G":        `did you mean "vram"`,
		"a #gq gpus 2":        "write gpus=VALUE",
		"a #gq --gpus=2":      "write gpus=VALUE",
		"a # gq gpus: 2":      "write gpus=VALUE",
		"a #gq gpus=0,1":      "device=",
		"a #gq gpus=4-2":      "range",
		"a #gq gpus=1 gpus=2": "twice",
		"a #gq vram=8":        "unit",
		"a #gq time=":         "no value",
		"a #gq name=3-5":      "task id",
		"a #gq name=prev":     "task above",
		"a #gq after=a, b":    "empty item",
		"a #gq after=5-3":     "goes up",
		"a #gq env=A":         "NAME=value",
		"a #gq mask=maybe":    "neither",
		"a #gq dir=$WORK/x":   "needs a variable",
		"a #gq name='x":       "close its quotes",
		"a #gq name=“x”":      "typographic quote",
		"a #gq reset":         "line of its own",
		"a #gq each":          "needs a for loop",
		"a#gq gpus=2":         "put a space",
		"a ＃gq gpus=2":        "full-width",
		"LR = 3":              "remove the spaces",
		"--lr 3":              "starts with -",
		"#gq each\nfor i in 1; do\n a\n  --lr 3\ndone": "run --lr as a command",
		"```bash":                           "Markdown",
		"$ python a.py":                     "prompt",
		"a --name “x y”":                    "typographic quote",
		"a –lr 3":                           "typographic dash",
		"a\u00a0b":                          "U+00A0",
		"\ufeffa":                           "U+FEFF",
		"a\rb":                              "carriage return",
		"# runs\ra\rb":                      "carriage return",
		"a\x00":                             "NUL",
		strings.Repeat("a|", 400_000) + "a": "chains over",
		"a caf\xe9":                         "UTF-8",
		"a bob's":                           "quote (')",
		"a )":                               "column 3",
		"if a; then":                        "missing fi",
		"a \\":                              "backslash",
		"a " + strings.Repeat("x", 1<<20):   "1 MiB",
	} {
		if got := readTextTasks(t, text+"\n")[0].Problem; !strings.Contains(got, want) {
			t.Errorf("%.40q has the problem %q, want %q in it", text, got, want)
		}
	}
}

func TestTextNestingLimit(t *testing.T) {
	nest := func(open, shut string, n int) string { return strings.Repeat(open, n) + "a" + strings.Repeat(shut, n) }
	for _, pair := range [][2]string{{"( ", " )"}, {"{ ", "; }"}, {"a $(", ")"}, {"if a; then ", "; fi"}, {"${a:-", "}"}} {
		for depth, want := range map[int]string{100: "T1 T1", 101: "I1 T1", 50_000: "I1 T1"} {
			if got := outline(readTextChunks(t, nest(pair[0], pair[1], depth)+"\nb\n")); got != want {
				t.Errorf("%d of %q read as %s, want %s", depth, pair[0], got, want)
			}
		}
	}
	for _, line := range []string{"a $((" + nest("a[", "]", 300_000) + "))", "[[ " + nest("! ", "", 400_000) + " ]]", nest("(", "", 2<<20)} {
		if got := readTextTasks(t, line+"\n")[0].Problem; got != shell.ErrTooDeep.Error() {
			t.Errorf("%.20q has the problem %q", line, got)
		}
	}
}

func TestTextCountsGPUs(t *testing.T) {
	for text, want := range map[string]int{
		"python a.py --num_gpus 5":                                           -1,
		"CUDA_VISIBLE_DEVICES=2,3 a":                                         2,
		"CUDA_VISIBLE_DEVICES=2,3 a #gq gpus=1":                              1,
		"CUDA_VISIBLE_DEVICES= a":                                            0,
		"CUDA_VISIBLE_DEVICES=-1 a | tee x":                                  0,
		"CUDA_VISIBLE_DEVICES= prepare && train":                             -1,
		"CUDA_VISIBLE_DEVICES=$(pick) a":                                     -1,
		"CUDA_VISIBLE_DEVICES={gpu} a":                                       -1,
		"nohup env A=1 CUDA_VISIBLE_DEVICES='0, 1,2' a &":                    3,
		"echo CUDA_VISIBLE_DEVICES=0,1":                                      -1,
		"docker run -e CUDA_VISIBLE_DEVICES=0,1 x":                           2,
		"bash -c 'CUDA_VISIBLE_DEVICES=0,1 a'":                               2,
		"a #gq env=CUDA_VISIBLE_DEVICES=0,1":                                 2,
		"export CUDA_VISIBLE_DEVICES=0,1\na":                                 2,
		"export CUDA_VISIBLE_DEVICES=0,1\nCUDA_VISIBLE_DEVICES=3 a":          1,
		"export CUDA_VISIBLE_DEVICES=0,1\nunset CUDA_VISIBLE_DEVICES\na":     -1,
		"export CUDA_VISIBLE_DEVICES=0,1\n#gq reset\na":                      -1,
		"export CUDA_VISIBLE_DEVICES=0,1\na #gq setup=no":                    -1,
		"G=0,1,2\nCUDA_VISIBLE_DEVICES=$G a":                                 3,
		"go() { CUDA_VISIBLE_DEVICES=$1 a; }\ngo 4,5":                        2,
		"go() { CUDA_VISIBLE_DEVICES=0,1 a; }\nother":                        -1,
		"f() { f; f; f; }\nf":                                                -1,
		"torchrun --standalone --nproc_per_node=4 a.py":                      4,
		"torchrun a.py --nproc_per_node=4":                                   -1,
		"N=3\nconda run -n deepspeed ~/bin/torchrun --nproc-per-node $N a":   3,
		"CUDA_VISIBLE_DEVICES=0,1,2 torchrun --nproc_per_node 2 a.py":        3,
		"$PY -u -m torch.distributed.launch --nproc-per-node 2 a.py":         2,
		"accelerate launch --multi_gpu --num_processes 3 a.py":               3,
		"accelerate launch --gpu_ids 1,2 a.py":                               2,
		"accelerate launch --num_machines 2 --num_processes 8 a.py":          4,
		"CUDA_VISIBLE_DEVICES=0,1,2 deepspeed --num_gpus=2 a.py":             2,
		"deepspeed --include localhost:4,5,6 --module train --num_gpus 8":    3,
		"pip install deepspeed --num_gpus=2; ssh x torchrun --nproc 2 a.py ": -1,
	} {
		if tk := readTextTasks(t, text+"\n")[0]; tk.GPUs != want || tk.Problem != "" {
			t.Errorf("%q asks for %d GPUs, want %d (%s)", text, tk.GPUs, want, tk.Problem)
		}
	}
}

func TestTextWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"a --gpu 3":                             "--gpu 3 is beyond the task's 1 GPU",
		"a --device=cuda:2 #gq gpus=2":          "cuda:2 is beyond",
		"a --device cuda:1 --gpus 4 #gq gpus=2": "",
		"a cuda:{gpu}":                          "mask=no",
		"a cuda:{gpu} #gq mask=no":              "",
		"a cuda:0 #gq mask=no":                  "another's",
		"for x in 1 2; do a; done":              "#gq each",
		"D=$(date)":                             "$(...) in set-up",
		"eval \"$(conda shell.bash hook)\"":     "",
		"cd x #gq gpus=2":                       "no effect",
		"tmux new -d a":                         "tmux runs the work outside",
		"nohup screen -dmS x a":                 "screen runs",
		"tsp a":                                 "tsp runs",
		"a & b & wait":                          "share its GPUs",
		"sleep 10":                              "does not hold back",
		"exit":                                  "does not hold back",
		`cd "$(dirname "$0")"`:                  "does not name this file",
		"alias a=b":                             "#gq setup",
		"a \"runs/{id}\"":                       "inside quotes",
		"a # gpus=2":                            "only a comment",
		"a \\\n # --x \\":                       "a comment ends the command",
		"#gq gpus=2\n# a\nb":                    "meant for it",
		"#gq gpus=2":                            "no task follows",
		"torchrun --nproc_per_node=gpu a.py":    "--nproc_per_node does not say",
		"torchrun --nproc_per_node=4 a.py #gq gpus=2": "starts 4 processes",
		"nohup a 'it’s — “fine”' 二 l’an > log 2>&1 &": "",
	} {
		c := readTextChunks(t, text+"\n")[0]
		warnings := c.Warnings
		for _, tk := range c.Tasks {
			warnings = slices.Concat(warnings, tk.Warnings, []string{tk.Problem})
		}
		if got := strings.Join(warnings, ""); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q warns %q, want %q", text, got, want)
		}
	}
}

func TestIsScript(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       bool
	}{
		{"run.sh", "a\n", true},
		{"q.txt", "#!/bin/bash\na\n", true},
		{"job", "# x\r\n#SBATCH --gres=gpu:1\r\na", true},
		{"q.txt", "sbatch <<E\n#SBATCH -p x\nE\ngrep '#SBATCH' x\n", false},
		{"q.txt", "bash run.sh\n", false},
	} {
		if got := IsScript(c.name, c.text); got != c.want {
			t.Errorf("%s with %q: got %v", c.name, c.text, got)
		}
	}
}

func isAboutOtherTasks(warning string) bool { return strings.Contains(warning, "put {id} in the name") }

// meanings describes all that the chunks say, apart from where they stand.
func meanings(chunks []*Chunk) (all []string) {
	for _, c := range chunks {
		if c.Kind == PlainChunk {
			continue
		}
		meaning := fmt.Sprintf("%d %q", c.Kind, c.Text)
		for _, tk := range c.Tasks {
			copied := *tk
			copied.Line = 0
			copied.Warnings = slices.DeleteFunc(slices.Clone(tk.Warnings), isAboutOtherTasks)
			stored, _ := json.Marshal(copied)
			meaning += string(stored)
		}
		all = append(all, meaning)
	}
	return all
}

func FuzzText(f *testing.F) {
	for _, c := range textOutlines {
		f.Add(c.text, "a #gq gpus=2\n")
	}
	for _, c := range splitReadings {
		f.Add(c.text, "a #gq after-any=prev,b* key=k\n")
	}
	f.Add("A=(1 'b c')\nN=2\n", "#gq each name=x$a\nfor a in \"${A[@]}\" $(seq -w $N) {a,b}$((N+1)); do for b in {01..2}; do x $a {id} | y & done; done\n")
	f.Add("go() { CUDA_VISIBLE_DEVICES=$1 a; }\n. x\n", "go 0; env -i bash -c \"deepspeed -i h:0 a\" {gpu}>x; (a &)\n")
	f.Add("set -e; [ -f x ] && source y z >w || exit\nC=(\"CUDA_VISIBLE_DEVICES=0 a\")\nf() { a | b & }\n", "! time a <<E |& b `c | d`\n$(e|f)\nE\nsh <<X\naccelerate launch --gpu_ids 0 a\nX\n")
	f.Add("a #gq env=A=$'\\n' after=1-2,x gpus = 1-2 dir=\"$HOME\" sbatch='-p x'\n", "for a in 1 2; do x=$a; echo; for b in ${x} ~; do c $b || continue; done; done & #gq each\n")
	f.Fuzz(func(t *testing.T, old, appended string) {
		old = strings.TrimSuffix(old, "\n") + "\n"
		appended = strings.TrimSuffix(appended, "\n") + "\n"
		whole := readTextChunks(t, old+appended)
		if len(whole) > 30 || slices.ContainsFunc(whole, func(c *Chunk) bool { return len(c.Tasks) > 100 }) {
			return
		}
		checkTextRemoval(t, whole)
		checkTextAppend(t, old, appended, whole)
		for _, c := range whole {
			if len(c.Tasks) > 0 && c.Tasks[0].Problem == "" {
				checkTaskPrepares(t, c.Tasks[0])
			}
		}
	})
}

func checkTextRemoval(t *testing.T, whole []*Chunk) {
	for i, gone := range whole {
		if gone.Kind != TaskChunk && gone.Kind != WaitChunk {
			continue
		}
		var rest strings.Builder
		for _, c := range slices.Concat(whole[:i], []*Chunk{Comment(gone.Residue)}, whole[i+1:]) {
			rest.WriteString(c.Text)
		}
		got, want := meanings(readTextChunks(t, rest.String())), meanings(slices.Concat(whole[:i], whole[i+1:]))
		if !slices.Equal(got, want) {
			t.Fatalf("without %q the file means\n%q\nnot\n%q", gone.Text, got, want)
		}
	}
}

func checkTextAppend(t *testing.T, old, appended string, whole []*Chunk) {
	var context string
	var settled []*Chunk
	contexts := 0
	for _, c := range readTextChunks(t, old) {
		if c.Fence != "" {
			if fenced := readTextChunks(t, c.Text+c.Fence+"a\n"); len(fenced) != 2 || fenced[0].Tasks[0].Problem == "" {
				t.Fatalf("%q with its fence reads as %s", c.Text, outline(fenced))
			}
		}
		if c.Open == Closed {
			settled = append(settled, c)
		}
		if c.Open != Closed || c.Kind == ContextChunk {
			context += c.Text
		}
		if c.Open == Closed && c.Kind == ContextChunk {
			contexts++
		}
	}
	got := meanings(slices.Concat(settled, readTextChunks(t, context+appended)[contexts:]))
	if want := meanings(whole); !slices.Equal(got, want) {
		t.Fatalf("read in two steps the file means\n%q\nnot\n%q", got, want)
	}
}

func checkTaskPrepares(t *testing.T, tk *task.Task) {
	if tk.Code() == "" && tk.Job() == nil {
		if _, problem := task.CheckCommand(tk.Command); problem != "" {
			t.Fatalf("%q passed as ordinary, but: %s", tk.Command, problem)
		}
	}
	p, err := task.Prepare(tk, task.Launch{Dir: "/", GPUs: []int{1}, Append: "--x"})
	if err == nil && tk.Job() == nil {
		_, err = shell.Parse(p.Script)
	}
	if err != nil && !strings.HasPrefix(tk.Dir, "~") && !strings.HasPrefix(tk.Log, "~") && !errors.Is(err, shell.ErrTooDeep) {
		t.Fatalf("%q after %q: %v\n%s", tk.Command, tk.Setup.Statements(), err, p.Script)
	}
}

func BenchmarkParseText(b *testing.B) {
	for name, line := range map[string]string{
		"ordinary": "python train.py --lr 1e-3 --name 'run %d'\n",
		"options":  "python train.py --seed %d #gq gpus=2 time=6h\n",
		"shell":    "CUDA_VISIBLE_DEVICES=0 nohup python train.py --seed %d > $OUT/log 2>&1 &\n",
		"invalid":  "python train.py --seed %d --name bob's\n",
	} {
		var file strings.Builder
		for i := range 100_000 {
			fmt.Fprintf(&file, line, i)
		}
		b.Run(name+"-100k", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = ParseText(file.String(), Config{})
			}
		})
	}
	b.Run("each-1M", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			_, _ = ParseText("#gq each\nfor a in {1..1000}; do for b in {1..1000}; do python train.py --a $a --b $b; done; done\n", Config{})
		}
	})
}
