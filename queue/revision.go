package queue

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"gpuqueue/internal/taskfile"
)

const (
	stampPrefix = "# gpuqueue revision "
	utf8BOM     = "\uFEFF"
)

func (h *head) stamp() string {
	return fmt.Sprintf("%s%s-%d (keep this line: it stops an editor's save from running a task twice)\n", stampPrefix, h.Queue, h.Revision)
}

// unstamp takes the revision comments out of text, wherever the user has moved
// them, and finds the revision that the first of this queue's carries.
func (h *head) unstamp(text string) *save {
	s := new(save)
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
		if n, err := strconv.ParseInt(digits, 10, 64); err == nil && queue == h.Queue && n > 0 && n <= h.Revision && s.revision == 0 {
			s.revision = n
		}
		line += strings.Count(text[:start], "\n")
		s.stamps = append(s.stamps, line)
		rest.WriteString(text[:start])
		text, from, line = after, 0, line+1
	}
	s.text = rest.String() + text
	return s
}

// carried returns the revision that a file's bytes carry, or 0.
func (h *head) carried(data []byte) int64 {
	if !isUTF16(data) {
		last := bytes.LastIndex(data, []byte(stampPrefix))
		if last < 0 {
			return 0
		}
		data = data[:min(len(data), last+100)] // the rest may be huge
	}
	return h.unstamp(decode(data, nil)).revision
}

// skipStamps renumbers entries that were parsed from line 1 without the
// revision comments, which stand on the given lines.
func skipStamps(entries []*entry, stamps []int) {
	above := 0
	for _, e := range entries {
		for above < len(stamps) && stamps[above] <= e.line+above {
			above++
		}
		e.moveTo(e.line + above)
	}
}

func isUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
}

// decode turns a file's bytes into text that is empty or ends in a newline.
// parse may be nil where the text is only searched.
func decode(data []byte, parse taskfile.Parser) string { return withoutHoles(transcode(data), parse) }

// transcode gives UTF-8 whose lines all end in a newline.
func transcode(data []byte) string {
	if isUTF16(data) {
		// What `echo >>` has added to such a file has no zero bytes, and is not UTF-16.
		end := len(data)
		if last := bytes.LastIndexByte(data, 0); last >= 0 && (last|1)+1 < end && data[end-1] == '\n' {
			end = (last | 1) + 1
		}
		text, _ := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data[:end]) // bad input becomes U+FFFD
		return terminated(string(text)) + terminated(string(data[end:]))
	}
	text := strings.TrimPrefix(string(data), utf8BOM)
	if !strings.Contains(strings.TrimSuffix(text, "\n"), "\n") && strings.Contains(strings.TrimRight(text, "\r\n"), "\r") {
		text = strings.ReplaceAll(text, "\r", "\n") // lines that end in CR alone
	}
	return terminated(text)
}

func terminated(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}
