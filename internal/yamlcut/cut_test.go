package yamlcut

import (
	"slices"
	"strings"
	"testing"
)

func TestCutFindsEachPieceAndKeepsEveryByte(t *testing.T) {
	type piece struct {
		kind Kind
		text string
	}
	for _, want := range [][]piece{
		{{Frame, "tasks:\n"}, {Command, "- a\n"}, {Command, "    - b\n"}},
		{{Gap, "# note\n\n"}, {Block, "- run: |\n    a\n    - b\n"}, {Command, "#gq gpus=2\nc\n"}},
		{{Frame, "tasks: ["}, {Flow, "a, "}, {Flow, "{run: b}"}, {Frame, "]\n"}},
		{{Faulty, "- run: a\ngpus: 2\n"}, {Command, "- b\n"}},
	} {
		text := ""
		for _, p := range want {
			text += p.text
		}
		pieces, fault := Cut(text, 10)
		var got []piece
		for _, p := range pieces {
			got = append(got, piece{p.Kind, p.In(text)})
		}
		if fault != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %+v and %+v, want %+v", text, got, fault, want)
		}
	}
}

func TestCutNamesTheLineOfWhatIsNeverClosed(t *testing.T) {
	for text, line := range map[string]int{
		"- a\n- run: \"b\n":       2,
		"- run: 'a\n- run: 'b'\n": 1,
		"- a\n- {run: b\n- c\n":   2,
		"# x\ntasks: [a,\n  b\n":  2,
		"{\"tasks\": [\"a\"]\n":   1,
	} {
		_, fault := Cut(text, 10)
		if fault == nil || fault.Line != line || !strings.Contains(fault.Cause, "never closed") {
			t.Errorf("%q gives %+v, want line %d", text, fault, line)
		}
	}
}

func TestTheQuickCheckOfLengthAgreesWithCut(t *testing.T) {
	const text = "- a\n# note\n- run: b\n  after:\n  - a\n- c\n"
	if _, fault := Cut(text, 3); fault != nil || CheckLength(text, 3) != nil {
		t.Error("three entries do not fit in room for three")
	}
	_, slow := Cut(text, 2)
	for _, fault := range []*Fault{slow, CheckLength(text, 2)} {
		if fault == nil || *fault != (Fault{Line: 6, TooMany: true}) {
			t.Errorf("got %+v, want too many on line 6", fault)
		}
	}
}
