package task

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/text"
)

// readSbatch returns the tasks of a statement that calls sbatch, or nil if t is no such statement.
// The set-up and the user's explicit options are already in t.
func (r *Reader) readSbatch(t *Task) []*Task {
	line, err := sbatch.FindCall(cmp.Or(t.Code(), t.Command))
	if err != nil {
		t.Problem = err.Error()
		return []*Task{t}
	}
	if line == nil {
		if r.Cluster && len(t.Sbatch) > 0 {
			countSbatchOption(t)
		}
		return nil
	}
	own := sbatch.Settings{Name: t.Name, GPUs: t.GPUs, Time: t.Time, Env: t.Env, Flags: t.Sbatch}
	submission, err := line.Read(t.Command, own, shellAfterSetup(t, r.Dir), r.Cluster)
	if err != nil {
		t.Problem = err.Error()
		if fault, ok := errors.AsType[*sbatch.ScriptError](err); ok {
			t.Mended = fault.Changed
			t.OwnSpecial().Unread = errors.Is(err, aside.ErrSilent)
		}
		return []*Task{t}
	}
	if submission.Array != nil && r.AdmitArray != nil && !r.AdmitArray(len(submission.Array.Indices)) {
		return []*Task{t}
	}
	return jobTasks(*t, submission)
}

// jobTasks returns a job's one task, or one for each index of its array.
func jobTasks(model Task, s *sbatch.Submission) []*Task {
	o := *model.Options
	o.GPUs = s.GPUs
	o.NoMask = o.NoMask || s.MayGetGPUs
	o.Time = s.Time
	o.Sbatch = s.Flags
	if o.Name == "" && validTaskName(s.JobName) == nil {
		o.Name = s.JobName
	}
	model.Options = &o
	model.Warnings = append(slices.Clip(model.Warnings), s.Warnings...)
	if s.Array == nil {
		model.OwnSpecial().Job = &sbatch.Job{Spec: s.Spec}
		return []*Task{&model}
	}

	if s.Array.Limit > 0 {
		o.Group = s.Array.Head + "*" + s.Array.Tail
		o.GroupLimit = s.Array.Limit
	}
	tasks := make([]*Task, len(s.Array.Indices))
	for i, index := range s.Array.Indices {
		t := model
		t.Command = s.Array.Head + strconv.Itoa(index) + s.Array.Tail
		t.OwnSpecial().Job = &sbatch.Job{Spec: s.Spec, Index: index, Position: i}
		tasks[i] = &t
	}
	return tasks
}

// countSbatchOption makes GPUs that any task asks for through sbatch= count towards the cap.
func countSbatchOption(t *Task) {
	gpus, err := sbatch.GPUsOf(t.Sbatch)
	switch {
	case err != nil:
		t.Problem = "option sbatch: " + err.Error()
	case gpus >= 0 && t.GPUs >= 0 && t.GPUs != gpus:
		t.Problem = fmt.Sprintf("option sbatch asks for %s, and the task for %d; make them agree", text.Count(gpus, "GPU"), t.GPUs)
	case gpus >= 0:
		o := *t.Options
		o.GPUs = gpus
		t.Options = &o
	}
}
