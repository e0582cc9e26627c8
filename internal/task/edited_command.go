package task

import (
	"errors"
	"regexp"
	"strings"

	"gpuqueue/internal/shell"
)

// WithCommand returns a copy of t that runs another command, with the same id and set-up.
// It keeps t's options, except those that the command's own #gq comments set, and a
// GPU count that was read from the old command. A command that cannot run gives a Problem.
func WithCommand(t *Task, command string) *Task {
	edited := *t
	command = TrimCommand(command)
	if command == t.Command {
		return &edited
	}
	edited.Command = command
	edited.Problem = ""
	edited.Warnings = nil
	edited.Special = nil
	r := &Reader{}
	o := *t.Options
	if old := r.Tasks(t.Command, NewOptions(), t.Setup)[0]; old.GPUs == o.GPUs && o.MaxGPUs == 0 {
		o.GPUs = -1
	}
	command, err := cutDirectives(command, &o)
	if err != nil {
		edited.Problem = err.Error()
		return &edited
	}
	tasks := r.Tasks(command, &o, t.Setup)
	if len(tasks) > 1 {
		edited.Problem = "the command makes several tasks; append it to the file instead"
		return &edited
	}
	tasks[0].ID = t.ID
	tasks[0].Line = t.Line
	tasks[0].Batch = t.Batch
	if keepsValues(t, command) {
		tasks[0].Params = t.Params
	}
	return tasks[0]
}

// keepsValues reports whether an edited command still has the values of t's loop or matrix wherever
// t's had them. If not, they are no longer its parameters, and would put it in the wrong row of results.
func keepsValues(t *Task, command string) bool {
	for _, p := range t.Params.List() {
		value := regexp.MustCompile(`(^|[^\w.])` + regexp.QuoteMeta(strings.ToValidUTF8(p.Value, "")) + `($|[^\w.])`)
		if len(value.FindAllString(command, -1)) < len(value.FindAllString(t.Command, -1)) {
			return false
		}
	}
	return true
}

// cutDirectives returns code without its #gq comments, and sets their options in o.
func cutDirectives(code string, o *Options) (string, error) {
	var cuts []shell.Edit
	var words strings.Builder
	for at, text := 0, code+"\n"; at < len(text); {
		x := shell.Scan(text[at:])
		for _, span := range x.Comments {
			ownLine := strings.TrimSpace(text[at:at+span[0]]) == ""
			if start, said, ok := FindDirective(text[at+span[0]:at+span[1]], ownLine); ok {
				words.WriteString(said + "\n")
				cuts = append(cuts, shell.Replace(at+span[0]+start, at+span[1], ""))
			}
		}
		at += x.Size
	}
	d := ReadDirectiveTo(o.Set, words.String(), nil)
	if d.Err == nil && (d.Each || d.Setup || d.Reset || d.NoSetup) {
		return "", errors.New("#gq: only options can be changed here; append the line to the file instead")
	}
	return shell.Apply(code, cuts), d.Err
}
