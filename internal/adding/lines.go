package adding

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"gpuqueue/internal/document"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// ReadLines reads one task from each line, with the options of its #gq comments. A
// #gq on a line of its own is for the next task. An error is about the line that it names.
func ReadLines(in io.Reader) ([]taskfile.Request, error) {
	data, err := io.ReadAll(io.LimitReader(in, taskfile.MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > taskfile.MaxFileBytes {
		return nil, fmt.Errorf("the lines are over %d MiB, the limit of a task file; add fewer", taskfile.MaxFileBytes>>20)
	}

	var requests []taskfile.Request
	var words strings.Builder // of the #gq comments since the last task
	number, wordsAt := 0, 0
	for line := range strings.Lines(document.Transcode(data)) {
		number++
		code, said, err := cutComment(strings.Trim(line, " \t\r\n"))
		if err != nil {
			return nil, &taskfile.RequestError{Line: number, Cause: err}
		}
		if said != "" {
			words.WriteString(said + "\n")
			wordsAt = number
		}
		if code == "" {
			continue
		}

		options, err := optionsOf(code, words.String())
		if err != nil {
			return nil, &taskfile.RequestError{Line: number, Cause: err}
		}
		requests = append(requests, taskfile.Request{Line: number, Args: []string{code}, Options: options})
		words.Reset()
	}
	if words.Len() > 0 {
		return nil, &taskfile.RequestError{Line: wordsAt, Cause: errors.New("no task follows this #gq line; move it above its task")}
	}
	return requests, nil
}

// cutComment parts a line into its command and the words of its #gq. Either may be "".
func cutComment(line string) (code, words string, err error) {
	switch {
	case line == "":
		return "", "", nil
	case strings.ContainsRune(line, '\r'):
		return "", "", errors.New(task.LoneReturn)
	case line[0] == '#':
		_, words, _ = task.FindDirective(line, true)
		return "", words, nil
	}

	x := shell.Scan(line + "\n")
	switch {
	case x.Open:
		return "", "", errors.New("the command does not end on its line; close what is open, and write it on one line")
	case x.Problem != "":
		return "", "", errors.New(x.Problem)
	}
	for _, span := range x.Comments {
		_, words, _ = task.FindDirective(line[span[0]:span[1]], false)
	}
	return line[:x.CodeEnd], words, nil
}

// optionsOf returns a line's options as typed. It refuses what would shape other lines in a task file, and cannot here.
func optionsOf(code, words string) (options [][2]string, err error) {
	checked := task.NewOptions()
	d := task.ReadDirectiveTo(func(key, value string) error {
		options = append(options, [2]string{key, value})
		return checked.Set(key, value)
	}, words, nil)

	const instead = "each line is one task here, so append the lines to the task file instead"
	switch {
	case d.Each || d.Setup || d.Reset:
		return nil, errors.New("#gq takes only options: " + instead)
	case d.Err != nil:
		return nil, d.Err
	case !d.Task && !d.NoSetup && shapesOthers(code):
		return nil, errors.New("this would do nothing for the other lines: " + instead)
	}
	return options, nil
}

// shapesOthers reports whether a task file would read a line as set-up or as a `wait`.
func shapesOthers(code string) bool {
	known := &shell.Scope{}
	if task.IsOrdinary(code, known) {
		return false
	}
	b, err := shell.Parse(code)
	return err == nil && len(b.Stmts) > 0 && (code == "wait" || setup.All(b.Stmts, known))
}
