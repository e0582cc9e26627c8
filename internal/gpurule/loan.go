package gpurule

// A Loan is the terms on which a preemptible task was started under --borrow. The zero value is that of any other task.
//
// Its claim carries them, so that every runner can work out alike which tasks are on borrowed
// GPUs. That changes as the user's other tasks come and go, and so is not written down.
type Loan struct {
	Cap  int `json:"cap"`           // its user's --max-per-user, beyond which GPUs are borrowed
	Most int `json:"most,omitzero"` // the most that its user may hold even so; 0 for no bound

	Borrowed bool `json:"-"` // it is beyond Cap now, as the planner has worked out
}

// Given reports whether there are terms.
func (l Loan) Given() bool { return l.Cap > 0 }

// ServedMark ends the UUIDs of a waiter who has just got GPUs. Its place stands until its start is
// committed, and whoever made room for it by that place would do so a second time.
const ServedMark = "served"
