package document

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

// This file writes and reads the revision comment, which the code calls the stamp.

const stampPrefix = "# gpuqueue revision "

// Stamp returns the comment that heads the current revision.
func (h *Head) Stamp() string {
	return fmt.Sprintf("%s%s-%d (keep this line: it stops an editor's save from running a task twice)\n", stampPrefix, h.Queue, h.Revision)
}

// Unstamp takes the revision comments out of text, wherever the user has moved
// them, and finds the revision that the first of this queue's carries.
func (h *Head) Unstamp(text string) *Save {
	s := new(Save)
	var rest strings.Builder
	for line, from := 1, 0; ; {
		i := strings.Index(text[from:], stampPrefix)
		if i < 0 {
			break
		}
		start := strings.LastIndexByte(text[:from+i], '\n') + 1
		comment, after, _ := strings.Cut(text[from+i:], "\n")
		if strings.TrimSpace(text[start:from+i]) != "" {
			from += i + len(comment)
			continue
		}
		word, _, _ := strings.Cut(strings.TrimSpace(comment[len(stampPrefix):]), " ")
		queue, digits, _ := strings.Cut(word, "-")
		n, err := strconv.ParseInt(digits, 10, 64)
		exists := err == nil && n > 0 && n <= h.Revision
		if exists && queue == h.Queue && s.Revision == 0 {
			s.Revision = n
		}
		line += strings.Count(text[:start], "\n")
		s.stamps = append(s.stamps, line)
		rest.WriteString(text[:start])
		text = after
		from = 0
		line = line + 1
	}
	s.Text = rest.String() + text
	return s
}

// RevisionIn returns the revision that a file's bytes carry, or 0.
func (h *Head) RevisionIn(data []byte) int64 {
	if !IsUTF16(data) {
		end := endOfLast(data, []byte(stampPrefix))
		if end == 0 {
			return 0
		}
		data = data[:min(len(data), end+80)] // the rest may be huge
	}
	return h.Unstamp(Decode(data, nil)).Revision
}

// endOfLast returns where the last of some words ends, or 0. bytes.LastIndex is ten times slower.
func endOfLast(data, words []byte) (end int) {
	for {
		i := bytes.Index(data[end:], words)
		if i < 0 {
			return end
		}
		end += i + len(words)
	}
}

// numberLines numbers the entries of a whole file, whose revision comments stand on the given lines.
func numberLines(entries []*entry, stamps []int) {
	line := 1
	for _, e := range entries {
		for len(stamps) > 0 && stamps[0] <= line {
			stamps = stamps[1:]
			line++
		}
		e.moveTo(line)
		line += int(e.lines)
	}
}
