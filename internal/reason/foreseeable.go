package reason

// Foreseeable reports whether a task that waits for this reason will start as the queue's own work ends.
// If it waits for a person, a colleague or a repair, nobody can say how long the queue will take.
// A reason that is not listed here counts as one of those.
func Foreseeable(r Reason) bool {
	switch r := r.(type) {
	case *NoGPUs:
		return r.enoughWillBeFree()
	case WaitsAgain:
		return Foreseeable(r.Now)
	}
	switch CodeOf(r) {
	case CodeAboutToStart, CodeFileBeingSaved, CodeBelowWait, CodeAfterPending, CodeRoomComing,
		CodeAtCap, CodeBehindInOrder, CodeArrayLimit, CodeCPUTaskLimit, CodeClusterFull:
		return true
	}
	return r == nil
}

// enoughWillBeFree counts the GPUs that are free, and those that the user's own tasks will leave.
func (r *NoGPUs) enoughWillBeFree() bool {
	count := 0
	for _, g := range r.GPUs {
		if g.Use != Claimed && g.Use != Outside && !g.For.Waiter {
			count++
		}
	}
	return count-r.LeaveFree >= r.Need
}
