package results

import (
	"bytes"
	"io"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/dispatch"
	"gpuqueue/internal/aside"
	"gpuqueue/internal/command"
	"gpuqueue/internal/logreader"
	"gpuqueue/internal/text"
)

// Bounds on what Diverged reads, since `status` must stay quick.
const (
	mostSuspects = 500 // the newest tasks
	suspectBytes = 64 << 10
)

// Diverged returns words such as "loss is NaN" for those tasks, running or done, whose log ends with a metric that is not finite.
//
// Nearly all logs are cleared by a search for two words. Only for the rest is the queue asked which part of
// the log is the task's own, and that part's end read by the rules. A log that does not answer is passed over.
func Diverged(client dispatch.Client, tasks []dispatch.TaskStatus) map[int64]string {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t dispatch.TaskStatus) bool {
		return t.State != dispatch.Done && t.State != dispatch.Running || t.Log == ""
	})
	var suspects dispatch.Selection
	for _, t := range tasks[max(0, len(tasks)-mostSuspects):] {
		if found, _ := aside.Do(t.Log, func() (bool, error) { return mentionsNaN(t.Log) }); found {
			suspects.Tasks = append(suspects.Tasks, strconv.FormatInt(*t.ID, 10))
		}
	}
	if suspects.Empty() {
		return nil
	}

	result, answer, _ := client.Ask(command.Results, suspects, command.Arguments{}) // a runner of the first release refuses, and nothing is marked
	marks := map[int64]string{}
	for _, t := range result.Tasks {
		summary, _ := logreader.ReadEnd(logreader.Task{ID: *t.ID, Files: answer.Files[*t.ID], Running: t.State == dispatch.Running})
		var words []string
		for _, m := range summary.Metrics {
			if !isFinite(m.Value) {
				words = append(words, m.Name+" is "+Number(m.Value, 1))
			}
		}
		if len(words) > 0 {
			marks[*t.ID] = Some(words, 3)
		}
	}
	return marks
}

// mentionsNaN reports whether the end of a log has nan or inf, other than at the start of a longer word such as INFO.
func mentionsNaN(log string) (bool, error) {
	file, size, err := text.OpenLog(log)
	if err != nil {
		return false, err
	}
	defer file.Close()
	end, err := io.ReadAll(io.NewSectionReader(file, max(0, size-suspectBytes), suspectBytes))

	end = bytes.ReplaceAll(bytes.ToLower(end), []byte("infinity"), []byte("inf"))
	for _, word := range []string{"nan", "inf"} {
		for _, after := range strings.Split(string(end), word)[1:] {
			if after == "" || after[0] < 'a' || after[0] > 'z' {
				return true, nil
			}
		}
	}
	return false, err
}
