package task

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/launcher"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A deviceMention is a GPU that a command's arguments pick by number.
type deviceMention struct {
	text  string
	index int // -1 for {gpu}
}

const (
	// deviceKey is a flag or a key, as in --gpu, --use_gpu_id and trainer.devices=. It is followed by its last part.
	deviceKey = `(?:^|[\s"'])(?:--?|\+*)(?:\w+\.)*`
	number    = `\d{1,4}`
	// These take a device's number.
	takesIndex = `(?:(?:cuda[-_])?(?:gpu|device)|(?:cuda|gpu|device)[-_]?(?:ids?|idx|index|list)|visible[-_](?:gpus|devices)|(?:base|which)[-_]gpu(?:[-_]ids?)?)`
	// These as often take a count or a yes, so only a list is sure to name devices.
	takesEither = `(?:gpus|devices|cuda)`
)

var (
	deviceArgument = regexp.MustCompile(`\bcuda:(` + number + `(?:,` + number + `)*\b|\{gpu\})` +
		`|` + deviceKey + takesIndex + `[ =]+["'\[]*(` + number + `(?:[, ]+` + number + `)*(?:$|[\s"',\];)&|])|\{gpu\})` +
		`|` + deviceKey + takesEither + `[ =]+["']*(\[[\d, ]+\]|` + number + `,[\d,]*|` + number + `(?: ` + number + `)+(?:$|\s))` +
		`|--cuda[ =]([2-9])\b`)
	// mendedArgument matches flags that become the task's own GPUs at the start.
	mendedArgument = regexp.MustCompile(`--gpus[ =]\S*device=\S*|(?s:(accelerate.*?)--gpu[-_]ids)`)
	digits         = regexp.MustCompile(`\d+`)
)

// mayNameDevice spares most commands the search for deviceArgument. It may err towards yes.
func mayNameDevice(code string) bool {
	if strings.Contains(code, "cuda") || strings.Contains(code, "device") {
		return true
	}
	for {
		_, after, found := strings.Cut(code, "gpu")
		if !found {
			return false
		}
		if after == "" || after[0] < 'a' || strings.ContainsRune("sil", rune(after[0])) {
			return true
		}
		code = after
	}
}

// deviceMentions finds the device numbers in a command, and in the variables that it uses.
func (r *Reader) deviceMentions(t *Task, u *gpuUse) (mentions []deviceMention) {
	if u == nil || !mayNameDevice(t.Command) && !(strings.Contains(u.code.Text, "$") && r.setupNamesDevice(t.Setup)) {
		return nil
	}
	code := mendedArgument.ReplaceAllString(u.withValues(func() *shell.Scope { return r.guessAfter(t) }), "$1")
	for _, m := range deviceArgument.FindAllStringSubmatch(code, 100) {
		mention := deviceMention{strings.Trim(m[0], " \t\r\n\f\"';)&|"), -1}
		if !strings.HasPrefix(mention.text, "-") && !strings.ContainsAny(mention.text, "=:") {
			continue // mere words, as in echo gpu 3
		}
		for _, found := range digits.FindAllString(strings.Join(m[1:], " "), -1) {
			index, _ := strconv.Atoi(found) // one that overflows is the largest there is
			mention.index = max(mention.index, index)
		}
		mentions = append(mentions, mention)
	}
	return mentions
}

// setupNamesDevice is mayNameDevice for a chain of set-up.
func (r *Reader) setupNamesDevice(last *Setup) bool {
	if r.memo.namesDevice == nil || len(r.memo.namesDevice) > 1000 {
		r.memo.namesDevice = map[*Setup]bool{}
	}
	var fresh []*Setup
	names := false
	for s := last; s != nil; s = s.Above {
		if known, ok := r.memo.namesDevice[s]; ok {
			names = known
			break
		}
		fresh = append(fresh, s)
	}
	for i, s := range slices.Backward(fresh) {
		names = names || mayNameDevice(s.Code)
		if i < 4 { // the next task shares one of the last few
			r.memo.namesDevice[s] = names
		}
	}
	return names
}

// withValues returns the code with its variables' likely values in their place. The names
// of assignments are left out, since gpu=3 picks no device until it is used.
func (u *gpuUse) withValues(before func() *shell.Scope) string {
	var edits []shell.Edit
	u.code.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Assign:
			if n.Name != nil {
				edits = append(edits, shell.ReplaceNode(n.Name, "_"))
			}
		case *syntax.ParamExp, *syntax.ArithmExp:
			word := &syntax.Word{Parts: []syntax.WordPart{n.(syntax.WordPart)}}
			if len(edits) < maxPlaces {
				edits = append(edits, shell.ReplaceNode(n, strings.Join(u.scopeAt(n, before()).PartialFields(word), " ")))
			}
			return false
		}
		return true
	})
	return shell.Apply(u.code.Text, edits)
}

func deviceWarnings(mentions []deviceMention, o *Options) []string {
	count := max(o.GPUs, 1)
	for _, m := range mentions {
		said := text.Line(text.Clip(m.text, 40))
		switch {
		case o.NoMask && m.index >= 0:
			return []string{said + " names a GPU that may be another's, since mask=no shows them all; write {gpu} for the number"}
		case !o.NoMask && m.index >= count:
			return []string{fmt.Sprintf("%s is beyond the task's %s, counted from 0; use a lower number, or {gpu} with mask=no", said, text.Count(count, "GPU"))}
		case !o.NoMask && m.text == "cuda:"+launcher.Assigned:
			return []string{"cuda:{gpu} counts all the machine's GPUs, but the task sees only its own; add mask=no, or write cuda:0"}
		}
	}
	return nil
}

// foreignWarnings names a container that is neither given the task's GPUs nor told of them.
func foreignWarnings(t *Task, u *gpuUse) []string {
	if u == nil || u.foreign == "" || t.GPUs == 0 || namesAssigned.MatchString(t.Command) {
		return nil
	}
	return []string{u.foreign + " uses the GPUs that its container has, which may be another's; use docker run, pass it {gpu}, or set gpus=0"}
}

var namesAssigned = regexp.MustCompile(`\{gpu\}|\$\{?` + pinVariable + `|(?:-e|--env)[ =]` + pinVariable + `\s`)
