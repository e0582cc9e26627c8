package taskfile

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
)

// sketchYAML shows each task as its command and whatever sets it apart, or as "! problem".
func sketchYAML(chunks []*Chunk) (lines []string) {
	for _, c := range chunks {
		if c.Kind == WaitChunk {
			lines = append(lines, "(wait)")
		}
		for _, t := range c.Tasks {
			if t.Problem != "" {
				lines = append(lines, "! "+t.Problem)
				continue
			}
			line := t.Command
			got, unset := reflect.ValueOf(*t.Options), reflect.ValueOf(*task.NewOptions())
			for i := range got.NumField() {
				if !got.Field(i).CanInterface() {
					continue
				}
				if value := got.Field(i).Interface(); !reflect.DeepEqual(value, unset.Field(i).Interface()) {
					line += fmt.Sprintf(" @%s=%v", got.Type().Field(i).Name, value)
				}
			}
			for s := t.Setup; s != nil; s = s.Above {
				line = s.Code + " >> " + line
			}
			lines = append(lines, line)
		}
	}
	return lines
}

func mustParseYAML(t testing.TB, text string, r Config) []*Chunk {
	t.Helper()
	chunks, err := ParseYAML(text, r)
	if err != nil {
		t.Fatalf("%v in\n%s", err, clip(text))
	}
	return chunks
}

// In want, "|" separates tasks and "! x" is an invalid one whose problem mentions x.
var yamlReadings = []struct{ name, text, want string }{
	{"empty", "", ""},
	{"comments", "# a\n\n  # b\n", ""},
	{"no tasks", "tasks: []\n", ""},
	{"null tasks", "tasks: ~ # none\n- a\n", "a"},
	{"bare list", "- a 1\n- cmd: b\n- command: c\n- RUN: d\n  GPUs: 2\n", "a 1|b|c|d @GPUs=2"},
	{"indented", "Tasks:\n  - a\n  -\n    run: b\n  -   run: c\n      name: n\n", "a|b|c @Name=n"},
	{"markers", "%YAML 1.2\n---\ntasks:\n- a\n...\n--- # more\n- b\n", "a|b"},
	{"folded", "- command: >\n    a\n    1\n- b\n  2\n", "a 1|b 2"},
	{"literal", "- run: |\n    a\n    # c\n    cat <<E\n    - \"b\n    E\n  gpus: 0\n- |\n  c\n", "a\n# c\ncat <<E\n- \"b\nE @GPUs=0|c"},
	{"quoted", "- \"a\n  # 1\"\n- 'b ''x'''\n- \"run\": c\n", "a|b 'x'|c"},
	{"flow", "tasks: [a 1, b, {run: c, gpus: 2}, \"d, e\"]\n- f\ng\n", "a 1|b|c @GPUs=2|d, e|f|g"},
	{"flow lines", "tasks:\n  [ # x\n  a, # y\n  # z\n  b, #gq gpus=2\n  #gq gpus=3\n  c # w\n  # v\n  ]\n", "a|b @GPUs=2|c @GPUs=3"},
	{"json", "{\n\t\"tasks\": [\n\t\t{\"run\":\"a\",\"gpus\":2},\n\t\t\"b\"\n\t],\n\t\"defaults\": {\"dir\": \"d\"}\n}\n- c\n", "a @GPUs=2 @Dir=d|b @Dir=d|c @Dir=d"},
	{"json list", "[\"a\",\"b\"]\n", "a|b"},
	{"json lines", "{\"run\": \"a\"}\n{\"run\": \"b\"}\n", "a|b"},
	{"appended", "tasks:\n  - a\n- b\n      - c\nd 1\n  e\n\t- f\n", "a|b|c|d 1|e|f"},
	{"appended deeper", "- run: a\n    - b\n", "a|b"},
	{"bash as typed", "- x --msg lr: 3\n- echo \"a #b\" # c\n- [ -f x ] && y\n\"$PY\" z\n{ a; b; }\n", "x --msg lr: 3|echo \"a #b\"|[ -f x ] && y|\"$PY\" z|{ a; b; }"},
	{"wait", "- a\n- wait\nwait # all\n- {run: wait, gpus: 1}\n", "a|(wait)|(wait)|! no options"},
	{"gq", "a #gq gpus=2\n- b #gq name=n\n- run: c #gq gpus=3\n- \"d\" #gq gpus=4\n#gq gpus=5\n# x\n- e\n- |\n  f #gq gpus=6\n", "a @GPUs=2|b @Name=n|c @GPUs=3|d @GPUs=4|e @GPUs=5|f @GPUs=6"},
	{"gq faults", "- a #gq gpsu=2\n- b #gq each\n#gq gpus=1\n", "! did you mean \"gpus\"|! matrix|! no entry below"},
	{"defaults", "defaults: {dir: ~/p, setup: s, env: {A: 1}, after: x}\ntasks:\n- a\n- {run: b, dir: q, env: [B=2], after: [y, z], setup: [t, u]}\n- {run: c, setup: no, env: [], after: []}\n",
		"s >> a @After=[x] @Dir=~/p @Env=[A=1]|s >> t >> u >> b @After=[y z] @Dir=q @Env=[A=1 B=2]|c @Dir=~/p"},
	{"defaults last", "tasks:\n  - a\ndefaults:\n  gpus: 2\n  setup:\n    - s\n  - b\nc\n", "s >> a @GPUs=2|s >> b @GPUs=2|s >> c @GPUs=2"},
	{"empty defaults", "defaults:\n  - a\n", "a"},
	{"lists", "- run: a\n  device:\n  - 0\n  - A100\n  env:\n    - A=010\n  dir: ~\n  - b\n", "a @Devices=[0 A100] @Dir=~ @Env=[A=010]|b"},
	{"anchors", "x-big: &big\n  gpus: 4\n  name: n\ntasks:\n- &one {<<: *big, run: a, name: m}\n- <<: [*one]\n  cmd: b\n- *one\n- &s c\n- run: *s\n",
		"a @Name=m @GPUs=4|b @Name=m @GPUs=4|a @Name=m @GPUs=4|c|c"},
	{"anchor redefined", "- &a x\n- *a\n- &a y\n- *a\n", "x|x|y|y"},
	{"bad aliases", "- *a\n- &b [*b]\n- *b\n- c\n", "! unknown anchor|! itself|! invalid entry|c"},
	{"comments within", "- run: a # caf\xe9\n#  gpus: 2\n\n  name: n\n", "a @Name=n"},
	{"mixed indents", "- run: |\n    a\n- b\n    - c\nd\n  e\n", "a|b|c|d|e"},
	{"unindented list", "- run: a\n  after:\n  - x\nb\n  - c\n", "a @After=[x]|b|c"},

	{"unknown key", "- a\n- run: b\n  gpu: 2\n- c\n", "a|! did you mean \"gpus\"|c"},
	{"stray option", "tasks:\n  - a\n  - run: b\n  gpus: 2\nname: n\n  - c\n", "a|! not part of the entry|c"},
	{"option under a scalar", "- a\n  gpus: 2\n- b\n", "! - run:|b"},
	{"no dash", "- a\nrun: b\ngpus: 2\n- c\n", "a|! - run: COMMAND|c"},
	{"unknown top key", "version: 1\njobs:\n  - a\n- b\n", "! unknown key|! unknown key|b"},
	{"twice", "- run: a\n  cmd: b\n", "! twice"},
	{"no command", "- name: n\n-\n- run:\n- run:a\n", "! no command|! no command|! no command|! space after"},
	{"colon", "- run: x --msg lr: 3\n- x\n  --msg lr: 3\n- b\n", "! needs quotes|! needs quotes|b"},
	{"comma", "- {run: x --ids 1,2}\ntasks: [x --ids 1,2, b]\n", "! comma|! comma|b"},
	{"braces", "- {run: x --lr {lr}}\n- b\n", "! needs quotes|b"},
	{"backslash", "- run: x \\\n    --lr 1\n- |\n  y \\\n  1\n", "! run: |y \\\n1"},
	{"joined items", "- run: a\n  after:\n    - x\n      - y\n", "! line up"},
	{"flag on a line of its own", "- run: >\n    a\n      --lr 1\n- |\n  a\n  --lr 1\n", "! run --lr as|! run --lr as"},
	{"fences", "```yaml\n- a\n```\n", "! Markdown|a|! Markdown"},
	{"odd spaces", "- run:\u00a0a\n- run: a\n  gpus:\u00a02\n- {run: 'a {x}', matrix: {x: [1,\u00a02]}}\n- run: a 'b\u00a0c'\n", "! U+00A0|! U+00A0|! U+00A0|a 'b\u00a0c'"},
	{"glued keys", "- run: a\n  gpus:2\n- run: b\ngpus:2\n- c\n", "! space after|! not part of the entry|c"},
	{"home", "- run: a\n  dir: $HOME/p\n  log: ${HOME}/l\n- run: b\n  dir: $HOMES\n", "a @Dir=~/p @Log=~/l|b @Dir=$HOMES"},
	{"tag", "- !x a\n- \"$PY\" a\n", "! tag|! quotes"},
	{"tabs", "- run: a\n\tgpus: 2\n", "! tabs"},
	{"bad values", "- {run: a, gpus: x}\n- {run: [a, b]}\n- {run: a, env: {A: 1,2}}\n- {run: a, setup: 'if'}\n- a (\n", "! gpus|! not a list|! env|! setup|! "},

	{"matrix", "- run: a {x} {y} {id}\n  matrix:\n    x:\n    - 1e-3\n    - 010\n    y: [no, 'p q']\n", "a 1e-3 no {id}|a 1e-3 'p q' {id}|a 010 no {id}|a 010 'p q' {id}"},
	{"matrix in options", "defaults: {log: '{n}.log', setup: 's {n}'}\ntasks:\n- run: a\n  name: n{n}\n  gpus: {n}\n  env: {N: 'v {n}'}\n  matrix: {n: [1, 2]}\n",
		"s 1 >> a @Name=n1 @GPUs=1 @Env=[N=v 1] @Log=1.log|s 2 >> a @Name=n2 @GPUs=2 @Env=[N=v 2] @Log=2.log"},
	{"not placeholders", "- run: awk '{print}' ${x} \\{x} {a,b} {x}\n  matrix: {x: 1}\n", "awk '{print}' ${x} \\{x} {a,b} 1"},
	{"misspelt", "- run: a {sede}\n  matrix: {seed: [1]}\n- run: a \"{sede}\"\n  matrix: {seed: [1]}\n- run: a ${seed}\n  matrix: {seed: [1]}\n", "! \"seed\"|! \"seed\"|! write {seed}"},
	{"matrix without brackets", "- run: a {x}\n  matrix:\n    x: 1, 2\n", "! [ ]"},
	{"matrix with a range", "- {run: 'a {x}', matrix: {x: 1..3}}\n- {run: 'a {x}', matrix: {x: range(3)}}\n- {run: 'a {x}', matrix: {x: 1 2}}\n", "! [ ]|! [ ]|! [ ]"},
	{"bad matrix", "- {run: a, matrix: {x: []}}\n- {run: a, matrix: [1]}\n- {run: a, matrix: {gpu: [1]}}\n- {run: a, matrix: {x: [[1]]}}\n- {run: a, sample: 2}\n- {run: a, gpus: '{x}', matrix: {x: [1, y]}}\n",
		"! no values|! key: value|! another name|! list of values|! sample|! gpus"},
}

func TestYAMLReadings(t *testing.T) {
	for _, test := range yamlReadings {
		t.Run(test.name, func(t *testing.T) {
			for _, text := range []string{test.text, strings.ReplaceAll(test.text, "\n", "\r\n")} {
				got := sketchYAML(mustParseYAML(t, text, Config{}))
				want := strings.FieldsFunc(test.want, func(r rune) bool { return r == '|' })
				if !slices.EqualFunc(got, want, func(got, want string) bool {
					return got == want || want[0] == '!' && got[0] == '!' && strings.Contains(got, want[2:])
				}) {
					t.Errorf("%q\ngot  %q\nwant %q", text, got, want)
				}
			}
		})
	}
}

func TestYAMLSyntaxErrors(t *testing.T) {
	for _, test := range []struct {
		text  string
		line  int
		cause string
	}{
		{"- a\n- run: \"b\n", 2, "never closed"},
		{"defaults:\u00a0{gpus: 2}\n- a\n", 1, "U+00A0"},
		{"defaults:\n  gpus:\u00a02\n- a\n", 1, "U+00A0"},
		{"defaults:\n  gpus:2\n- a\n", 1, "space after"},
		{"defaults:{gpus: 2}\n- a\n", 1, "space after"},
		{"- run: a\n\u00a0\u00a0gpus: 2\n", 2, "U+00A0"},
		{"- a\n-\u3000b\n", 2, "U+3000"},
		{"tasks: a\n", 1, "takes a list"},
		{"- a\ndefaults: {gpu: 2}\n", 2, "did you mean"},
		{"default:\n  gpus: 2\ntasks:\n- a\n", 1, "\"defaults\""},
		{"defaults: {}\ndefaults: {}\n", 2, "twice"},
		{"defaults: {run: a}\n", 1, "belong to an entry"},
		{"setup: conda activate x\ntasks:\n- a\n", 1, "under defaults"},
		{"done:\n- a\n", 1, "unknown key"},
		{"tasks: [a] #gq gpus=2\n", 1, "one task"},
	} {
		_, err := ParseYAML(test.text, Config{})
		var fault *SyntaxError
		if !errors.As(err, &fault) || fault.Line != test.line || !strings.Contains(fault.Cause, test.cause) {
			t.Errorf("%q: got %#v, want line %d and %q", test.text, err, test.line, test.cause)
		}
	}
}

func TestYAMLWarnsOfAVariableThatStays(t *testing.T) {
	tk := mustParseYAML(t, "- run: a\n  env:\n    PYTHONPATH: src:$PYTHONPATH\n", Config{})[0].Tasks[0]
	if len(tk.Warnings) != 1 || !strings.HasPrefix(tk.Warnings[0], "$PYTHONPATH stays") {
		t.Errorf("the warnings are %q", tk.Warnings)
	}
}

// sweepYAML takes entries out as a rewrite does, and returns the chunks that stay.
func sweepYAML(chunks []*Chunk, started func(i int) bool) (kept []*Chunk) {
	used := map[string]bool{}
	for i, c := range slices.Backward(chunks) {
		if c.Kind >= WaitChunk && started(i) && !slices.ContainsFunc(c.Defines, func(name string) bool { return used[name] }) {
			c = Comment(c.Residue)
		}
		for _, name := range c.Uses {
			used[name] = true
		}
		kept = append(kept, c)
	}
	slices.Reverse(kept)
	return kept
}

func joinYAML(chunks []*Chunk) string {
	var b strings.Builder
	for _, c := range chunks {
		b.WriteString(c.Text)
	}
	return b.String()
}

func TestYAMLRemoval(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"# top\ntasks:\n  # one\n  - run: gone # why\n    # gpus: 2\n    name: n\n\n  - b\n", "# top\ntasks:\n  # one\n    # gpus: 2\n\n  - b\n"},
		{"tasks: [gone, b, gone] # c\n", "tasks: [b, ] # c\n"},
		{"tasks: [\r\n  gone,\r\n  # c\r\n  gone\r\n]\r\n", "tasks: [\r\n  # c\r\n]\r\n"},
		{"- &a gone\n- &b {run: gone, name: x}\n- {<<: *b, run: c}\n", "- &b {run: gone, name: x}\n- {<<: *b, run: c}\n"},
		{"tasks:\n  - a\ngone\n- gone\n  - c\n", "tasks:\n  - a\n  - c\n"},
		{"- |\n  a\n- gone 1\n- gone 2\n  - c\n", "- |\n  a\n- gone 2\n  - c\n"},
	} {
		chunks := mustParseYAML(t, test.text, Config{})
		if got := joinYAML(sweepYAML(chunks, func(i int) bool { return strings.HasPrefix(chunks[i].Tasks[0].Command, "gone") })); got != test.want {
			t.Errorf("%q\ngot  %q\nwant %q", test.text, got, test.want)
		}
	}
}

func TestYAMLLinesAndOpenEnd(t *testing.T) {
	var got []string
	for _, c := range mustParseYAML(t, "# c\ntasks: [a,\n  b]\n- run: c\n\n  gpus: 1\nd\n# e\n", Config{}) {
		for _, tk := range c.Tasks {
			got = append(got, fmt.Sprint(tk.Line, c.Open == Extensible))
		}
	}
	if want := []string{"2 false", "3 false", "4 false", "7 true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestYAMLLimits(t *testing.T) {
	bomb, chain := "- run: a\n  matrix:\n    k0: &a0 [x, x]\n", "- &a0 {run: a}\n"
	for i := range 120 {
		bomb += fmt.Sprintf("    k%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		chain += fmt.Sprintf("- &a%d {<<: *a%d}\n", i+1, i)
	}
	thousand := "[" + strings.Repeat("1, ", 1000) + "]"
	long := strings.Repeat("x", shell.MaxBytes)
	for name, test := range map[string]struct{ text, problem string }{
		"long line":     {"- a " + long + "\n", "1 MiB"},
		"long mapping":  {"- run: a " + long + "\n", "1 MiB"},
		"long filled":   {"- run: a {x} {x} {x}\n  matrix: {x: [" + long[:400_000] + "]}\n", "1 MiB"},
		"alias bomb":    {bomb, "1 MiB"},
		"alias chain":   {chain, "100 levels"},
		"deep":          {"- " + strings.Repeat("[", 101) + strings.Repeat("]", 101) + "\n", "100 levels"},
		"very deep":     {strings.Repeat("- ", 200_000) + "a\n", "100 levels"},
		"deep bash":     {"- run: a {x} " + strings.Repeat("$(", 300_000) + " # c\n  matrix: {x: 1}\n", "100 levels"},
		"long chain":    {"- a" + strings.Repeat("|a", 500_000) + " # c\n", "script"},
		"many tasks":    {"- run: a {x} {y} {z}\n  matrix: {x: &t " + thousand + ", y: *t, z: [1, 2]}\n", "million"},
		"many and long": {"- run: a {x} {y} " + long[:5000] + "\n  matrix: {x: &t " + thousand + ", y: *t}\n", "expands to"},
	} {
		lines := sketchYAML(mustParseYAML(t, test.text+"- last\n", Config{}))
		refused := slices.ContainsFunc(lines, func(line string) bool { return line[0] == '!' && strings.Contains(line, test.problem) })
		if !refused || lines[len(lines)-1] != "last" {
			t.Errorf("%s: want a problem with %q and the next task unharmed, got %.200q", name, test.problem, lines[max(0, len(lines)-2):])
		}
	}
}

func BenchmarkYAML(b *testing.B) {
	thousand := "[" + strings.Repeat("1, ", 1000) + "]"
	for name, text := range map[string]string{
		"commands": "tasks:\n" + strings.Repeat("  - python train.py --seed 1\n", 100_000),
		"mappings": "tasks:\n" + strings.Repeat("  - run: python train.py --seed 1\n    gpus: 2\n", 100_000),
		"flow":     "tasks: [" + strings.Repeat("python train.py --seed 1, ", 100_000) + "]\n",
		"million":  "- run: python train.py --lr {x} --seed {y}\n  matrix: {x: &t " + thousand + ", y: *t}\n",
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				mustParseYAML(b, text, Config{})
			}
		})
	}
}
