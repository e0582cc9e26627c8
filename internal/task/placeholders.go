package task

import (
	"regexp"
	"strconv"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// gpuOrID matches the placeholders that are filled in when a task starts.
var gpuOrID = regexp.MustCompile(`\{(gpu|id)\}`)

// placeholderEdits fills in {gpu} and {id} outside quotes.
func (w *scriptWriter) placeholderEdits(b *shell.Code) (edits []shell.Edit) {
	if !gpuOrID.MatchString(b.Text) {
		return nil
	}
	values := map[string]string{"{id}": strconv.FormatInt(w.task.ID, 10), "{gpu}": text.Ints(w.launch.GPUs)}
	if w.launch.Cluster {
		values["{gpu}"] = `"` + assignedGPUs + `"`
	} else if len(w.launch.GPUs) == 0 {
		values["{gpu}"] = `""`
	}
	b.WalkUnquoted(func(lit *syntax.Lit, _ bool) {
		at, source := shell.Offset(lit.Pos()), b.Source(lit)
		for _, m := range gpuOrID.FindAllStringIndex(source, -1) {
			if m[0] == 0 || source[m[0]-1] != '\\' {
				edits = append(edits, shell.Replace(at+m[0], at+m[1], values[source[m[0]:m[1]]]))
			}
		}
	})
	b.Walk(func(n syntax.Node) bool { // to bash, {id}>out would name a descriptor
		if r, ok := n.(*syntax.Redirect); ok && r.N != nil && values[r.N.Value] != "" {
			edits = append(edits, shell.ReplaceNode(r.N, values[r.N.Value]+" "))
		}
		return true
	})
	return edits
}
