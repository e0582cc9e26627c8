package queue

// A batchJob is what running one element of an sbatch line needs. It is stored with its task as JSON.
type batchJob struct{}

// readSbatch returns the tasks of a statement that calls sbatch, or nil if t is no such statement.
// The set-up and the user's explicit options are already in t.
func readSbatch(t *Task, r *reader) []*Task { return nil }

// prepare returns the bash that takes the place of t's command, and may add to p.
func (j *batchJob) prepare(t *Task, l Launch, p *Program) string { return "" }
