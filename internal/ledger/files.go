package ledger

// Files say where a task runs and writes. They outlast an attempt, so that the next goes on in the same log.
type Files struct {
	Dir    string `json:"dir,omitempty"`
	Log    string `json:"log,omitempty"`
	ErrLog string `json:"err_log,omitempty"`
	OwnLog bool   `json:"own_log,omitempty"` // gpuqueue chose the log's name, and may delete it

	Redirect string `json:"redirect,omitempty"` // where its command sends its own output, which is then read as a log

	// Earlier attempts and other tasks may have written to the same logs. These say what is the last attempt's.
	LogPart      Part `json:"log_part,omitzero"`
	ErrLogPart   Part `json:"err_log_part,omitzero"`
	RedirectPart Part `json:"redirect_part,omitzero"`
}

// A Part is a stretch of a log, in bytes. The zero value is all of it.
type Part struct {
	From   int64 `json:"from,omitempty"`
	To     int64 `json:"to,omitempty"` // counts only if Closed
	Closed bool  `json:"closed,omitempty"`
	Mixed  bool  `json:"mixed,omitempty"` // another task wrote there at the same time

	// Of a file that each writer empties first, only the time tells whose it is. That is
	// its time before the attempt, and once Closed its time after it, in nanoseconds.
	Overwrites bool  `json:"overwrites,omitempty"`
	Modified   int64 `json:"modified,omitempty"`
}

// An Output is one of a task's logs.
type Output struct {
	Path string
	*Part
}

// Outputs returns the log, the error log and the redirect, whichever the task has. Their parts are f's own.
func (f *Files) Outputs() (outputs []Output) {
	if f.Log != "" {
		outputs = append(outputs, Output{f.Log, &f.LogPart})
	}
	if f.ErrLog != "" {
		outputs = append(outputs, Output{f.ErrLog, &f.ErrLogPart})
	}
	if f.Redirect != "" && f.Redirect != f.Log {
		outputs = append(outputs, Output{f.Redirect, &f.RedirectPart})
	}
	return outputs
}

// MarkMixed notes on two attempts that are under way together which logs they both write.
func MarkMixed(a, b *Files) (mixed bool) {
	if a.OwnLog && a.ErrLog+a.Redirect == "" {
		return false
	}
	for _, ours := range a.Outputs() {
		for _, theirs := range b.Outputs() {
			if ours.Path == theirs.Path {
				ours.Mixed = true
				theirs.Mixed = true
				mixed = true
			}
		}
	}
	return mixed
}
