package slurm

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gpuqueue/dispatch"
)

// evidence is all that is known of a job at one moment.
type evidence struct {
	mark   *mark
	result *result
	said   []string // the end of saidFile
	id     string   // "" unless Slurm is known to have accepted it
	row    *row     // in the last listing, or nil

	unsent  bool   // no sbatch has been started for it, and none will be
	refusal string // sbatch's reason for turning it down
	delay   string // why it has not been submitted yet
	stopped bool   // the user has asked to end it
	told    bool   // and scancel has passed that on

	over    bool // a listing made after sbatch had ended lacks it, or shows it finished
	overdue bool // over for so long that any file it wrote would be visible
	current bool // the listing was made after the result was seen
}

// giveUp says how a job has ended if it has not taken its mark; nil while it still may.
func (e evidence) giveUp() *verdict {
	switch {
	case e.stopped:
		return &verdict{dispatch.JobCancelled, ""}
	case e.refusal != "":
		return &verdict{dispatch.JobFailed, e.refusal}
	case e.unsent:
		return &verdict{dispatch.JobUnbegun, "it was not submitted"}
	case !e.over:
		return nil
	}
	if v := e.slurmVerdict(); v != nil {
		return v
	}
	switch {
	case e.row != nil || len(e.said) > 0:
		return &verdict{dispatch.JobFailed, "Slurm job " + e.id + " could not begin; check that the nodes can write to the queue's directory" + e.lastWords()}
	case e.id != "":
		return &verdict{dispatch.JobCancelled, "Slurm job " + e.id + " left the cluster's queue before it began"}
	}
	return &verdict{dispatch.JobUnbegun, "Slurm did not receive it"}
}

// update says where a job stands, once the mark has been contested if giveUp asks for that.
func (e evidence) update() dispatch.Update {
	mayBeInSlurm := !e.over && !e.unsent && e.refusal == ""
	switch {
	case e.mark == nil:
		return dispatch.Update{Phase: dispatch.JobPending, Reason: e.pendingReason()}
	case e.mark.fence == nil:
		u := e.updateOnceBegun()
		u.GPUs = e.mark.gpus
		u.Began = e.mark.began
		return u
	case e.stopped && !e.told && mayBeInSlurm:
		// It cannot run any more, but must not be left in the cluster's queue.
		return dispatch.Update{Phase: dispatch.JobPending, Reason: "being cancelled"}
	case e.stopped:
		return dispatch.Update{Phase: dispatch.JobCancelled}
	}
	return dispatch.Update{Phase: e.mark.fence.phase, Reason: e.mark.fence.reason}
}

func (e evidence) pendingReason() string {
	switch {
	case e.row != nil && e.row.reason != "None":
		return "Slurm job " + e.id + " is pending (" + e.row.reason + ")"
	case e.id != "":
		return "Slurm job " + e.id + " is pending"
	}
	return cmp.Or(e.delay, "being submitted to Slurm")
}

func (e evidence) updateOnceBegun() dispatch.Update {
	running := dispatch.Update{Phase: dispatch.JobRunning}
	r := e.result
	slurm := e.slurmVerdict()
	var u dispatch.Update
	if r != nil {
		u.ExitCode = &r.code
		u.Ended = r.ended
	}
	end := func(phase dispatch.Phase, reason string) dispatch.Update {
		u.Phase = phase
		u.Reason = reason
		return u
	}
	// A job that an administrator has requeued is pending again, and will find its mark taken.
	requeued := e.current && e.row != nil && e.row.state == "PENDING"
	over := e.over || requeued
	exited := r != nil && r.how == "exit"
	switch {
	case r == nil && !over:
		return running
	case r != nil && r.how == "setup":
		u.ExitCode = nil
		return end(dispatch.JobFailed, "cannot start on the node"+e.lastWords())
	case r != nil && r.how == "timeout":
		u.ExitCode = nil // the status is that of timeout(1)
		return end(dispatch.JobFailed, "timed out")
	case exited && (r.code == 0 || e.stopped && r.code <= 128) && (slurm == nil || slurm.phase == dispatch.JobCancelled):
		return end(dispatch.JobExited, "")
	case e.stopped:
		return end(dispatch.JobCancelled, "")
	case slurm != nil:
		return end(slurm.phase, slurm.reason)
	case exited && (r.code <= 128 || over):
		return end(dispatch.JobExited, "")
	case !over:
		return running // a signal ended it, and Slurm may know why
	case r != nil:
		return end(dispatch.JobFailed, "Slurm job "+e.id+" was ended by a signal")
	case !e.overdue:
		return running
	case e.row != nil && e.row.state == "COMPLETED":
		u.ExitCode = new(int) // the batch script exits as the task did
		return end(dispatch.JobExited, "")
	case e.row != nil:
		return end(dispatch.JobFailed, "Slurm job "+e.id+" failed ("+e.row.reason+") and left no result"+e.lastWords())
	}
	return end(dispatch.JobLost, "Slurm no longer knows job "+e.id+", which left no result"+e.lastWords())
}

// slurmEndings are the states in which Slurm, not the task, has ended a job.
var slurmEndings = map[string]string{
	"CANCELLED":     "was cancelled",
	"TIMEOUT":       "timed out",
	"PREEMPTED":     "was pre-empted",
	"NODE_FAIL":     "lost its node",
	"BOOT_FAIL":     "got a node that did not boot",
	"OUT_OF_MEMORY": "ran out of host memory",
	"DEADLINE":      "missed its deadline",
}

// slurmstepd writes these notices to a job's output. They still tell how the job ended after the controller has forgotten it.
var (
	endNotice = regexp.MustCompile(`\*\*\* (JOB \d+ .*) \*\*\*`)
	oomNotice = regexp.MustCompile(`Detected \d+ oom.kill event`)
)

// slurmVerdict says how Slurm has ended the job; nil if it has not, or has not said so.
func (e evidence) slurmVerdict() *verdict {
	state := ""
	notice := ""
	for _, line := range slices.Backward(e.said) {
		if m := endNotice.FindStringSubmatch(line); m != nil {
			notice = m[1]
		} else if m := oomNotice.FindString(line); m != "" && notice == "" {
			state = "OUT_OF_MEMORY"
			notice = m
		}
	}
	switch {
	case e.row != nil && slurmEndings[e.row.state] != "":
		state = e.row.state
	case notice == "":
		return nil
	case strings.Contains(notice, "TIME LIMIT"):
		state = "TIMEOUT"
	case strings.Contains(notice, "PREEMPTION"):
		state = "PREEMPTED"
	case strings.Contains(notice, "NODE FAILURE"):
		state = "NODE_FAIL"
	case strings.Contains(notice, "CANCELLED") && !otherCause(notice):
		state = "CANCELLED"
	case state == "":
		return &verdict{dispatch.JobFailed, "Slurm: " + notice}
	}
	v := &verdict{dispatch.JobFailed, "Slurm job " + e.id + " " + slurmEndings[state] + " (" + state + ")"}
	if state == "CANCELLED" {
		v.phase = dispatch.JobCancelled
	}
	if notice != "" {
		v.reason += ": " + notice
	}
	return v
}

// otherCause reports whether a notice gives a cause other than scancel, which since Slurm 25.05 is "DUE to SIGNAL".
func otherCause(notice string) bool {
	_, cause, given := strings.Cut(strings.ToUpper(notice), "DUE TO ")
	return given && !strings.HasPrefix(cause, "SIGNAL")
}

func (e evidence) lastWords() string {
	if len(e.said) == 0 {
		return ""
	}
	return ": " + e.said[len(e.said)-1]
}
