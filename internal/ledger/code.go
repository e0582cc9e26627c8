package ledger

// A Source says which code an attempt ran. It is all empty outside a git repository.
type Source struct {
	Commit string `json:"commit,omitempty"`
	Code   string `json:"code,omitempty"`  // an id of the code's content; "" where that is not known for sure
	Dirty  bool   `json:"dirty,omitempty"` // Code differs from Commit
}
