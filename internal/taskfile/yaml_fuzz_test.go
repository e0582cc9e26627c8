package taskfile

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func FuzzYAML(f *testing.F) {
	for i, test := range yamlReadings {
		f.Add(test.text, uint64(i)*0x9e3779b97f4a7c15, uint8(i))
		f.Add(test.text+yamlReadings[(i*7+3)%len(yamlReadings)].text, ^uint64(i), uint8(i*3))
	}
	for i, test := range combinationReadings {
		f.Add(test.text, uint64(i), uint8(i))
	}
	f.Fuzz(checkYAML)
}

// TestYAMLShuffled builds files from known lines at random indents, which mutated bytes seldom do.
func TestYAMLShuffled(t *testing.T) {
	var all []string
	for _, test := range yamlReadings {
		all = slices.AppendSeq(all, strings.Lines(test.text))
	}
	few := []string{"- a\n", "b\n", "- |\n", "- run: |\n", "- run: c\n", "after:\n", "# d\n", "#gq gpus=2\n", "gpus: 1\n", "\n", "tasks:\n", "defaults:\n", "x: &x\n", "- *x\n"}
	flow := []string{"a", "b c", ",", ", ", ", ", "\n", " # d\n", " #gq gpus=2\n", " ", "\"e\"", "{run: f,\n # g\n gpus: 1}", "&x h", "*x"}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 6000 {
		text := ""
		for range 1 + random.IntN(9) {
			indent := strings.Repeat(" ", []int{0, 0, 0, 1, 2, 2, 4, 6}[random.IntN(8)])
			switch i % 3 {
			case 0:
				text += indent + all[random.IntN(len(all))]
			case 1:
				text += indent + few[random.IntN(len(few))]
			default:
				text += flow[random.IntN(len(flow))] + flow[random.IntN(len(flow))]
			}
		}
		if i%3 == 2 {
			text = "tasks: [" + text + "]\n"
		}
		checkYAML(t, text, random.Uint64(), uint8(random.Uint32()))
	}
}

func checkYAML(t *testing.T, text string, started uint64, cut uint8) {
	if len(text) > 2000 {
		t.Skip()
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	// A recalled value stands in for the disk and for chance.
	r := Config{Dir: t.Name(), Recall: func(key string) (string, bool) {
		return map[bool]string{true: "\"f\"\n", false: "1"}[strings.HasPrefix(key, "glob")], true
	}}
	defer func() {
		if t.Failed() {
			t.Logf("the file was %q", text)
		}
	}()
	chunks, err := ParseYAML(text, r)
	if err != nil {
		return
	}
	if joinYAML(chunks) != text {
		t.Fatalf("chunks join to %q", joinYAML(chunks))
	}
	kept := sweepYAML(chunks, func(i int) bool { return started>>(i%64)&1 == 1 })
	sameYAML(t, "after a removal", joinYAML(kept), r, sketchYAML(kept))
	if last := sketchYAML(kept); len(last) == 0 || !strings.Contains(last[len(last)-1], "#gq line") {
		more := sketchYAML(mustParseYAML(t, joinYAML(kept)+"- {run: z, gpus: 1}\n", r))
		if len(more) != len(sketchYAML(kept))+1 {
			t.Fatalf("an append to %q reads as %q", joinYAML(kept), more)
		}
	}
	lines := strings.SplitAfter(text, "\n")
	checkYAMLAppend(t, strings.Join(lines[:int(cut)%len(lines)], ""), text, r, chunks)
}

func sameYAML(t *testing.T, when, text string, r Config, want []string) {
	t.Helper()
	chunks, err := ParseYAML(text, r)
	if got := sketchYAML(chunks); err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s, %q reads as\n%q, %v; want\n%q", when, text, got, err, want)
	}
}

// checkYAMLAppend reads the rest of text below only those chunks of head that shape it.
func checkYAMLAppend(t *testing.T, head, text string, r Config, whole []*Chunk) {
	old, err := ParseYAML(head, r)
	if err != nil {
		return
	}
	open := len(old)
	for i, c := range old {
		if c.Kind != PlainChunk {
			open = i
		}
	}
	context := slices.DeleteFunc(slices.Clone(old[:open]), func(c *Chunk) bool { return c.Kind != ContextChunk && c.Defines == nil })
	part, err := ParseYAML(joinYAML(context)+text[len(joinYAML(old[:open])):], r)
	skip := len(joinYAML(context))
	for ; skip > 0 && len(part) > 0; part = part[1:] {
		skip -= len(part[0].Text)
	}
	if err != nil || skip != 0 || slices.ContainsFunc(part, func(c *Chunk) bool { return c.Kind == ContextChunk }) {
		return // the whole file is read again
	}
	if got, want := append(sketchYAML(old[:open]), sketchYAML(part)...), sketchYAML(whole); !slices.Equal(got, want) {
		t.Fatalf("appended to %q, the text reads as\n%q; want\n%q", head, got, want)
	}
}
