package command

import (
	"crypto/sha256"
	"fmt"
	"slices"
)

// Adding is what `gpuqueue add` asks before and after it appends. Its cost does not grow with the queue.
const Adding Verb = "adding"

// An AddingQuestion chooses the tasks that come with the answer.
type AddingQuestion struct {
	FromID int64    // those with this id or a higher one; 0 for none
	Keys   []string // and those with one of these keys

	Variables []string // digests of the caller's, so that no value is written anywhere
}

// An AddingAnswer says how the end of the queue stands.
type AddingAnswer struct {
	NextID int64
	Runner bool   // one is up
	Paused string // why nothing starts; "" if tasks may
	Unread string // why lines may have been appended that are not tasks yet; "" if none are
	Ready  bool   // the file is a list of tasks, and its end would swallow no entry

	KeyOf     map[int64]string // for the tasks that were found by their key
	Variables []string         // those of the question that tasks get from the runner
}

// Digest stands for a variable, given as NAME=value.
func Digest(variable string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(variable))) }

// Among returns those of the question's variables that an environment has.
func (q AddingQuestion) Among(environ []string) (digests []string) {
	if len(q.Variables) == 0 {
		return nil
	}
	for _, variable := range environ {
		if digest := Digest(variable); slices.Contains(q.Variables, digest) {
			digests = append(digests, digest)
		}
	}
	return digests
}
