package taskfile

import (
	"strings"
	"unicode"
)

// HashWords is FNV-1a over the words of s, so that an editor which changes
// spacing or line ends does not make a started line look new. Checkpoints store
// these hashes: the function must never change.
func HashWords(seed uint64, s string) uint64 {
	const prime = 1099511628211
	h := (14695981039346656037 ^ seed) * prime
	for word := range strings.FieldsFuncSeq(s, unicode.IsSpace) {
		for i := range len(word) {
			h = (h ^ uint64(word[i])) * prime
		}
		h = (h ^ ' ') * prime
	}
	return h
}
