package document

import (
	"errors"
	"slices"
	"strings"

	"gpuqueue/internal/taskfile"
)

// This file reads past holes. A power cut can keep a file's new length and lose
// the bytes, which then read as zeros, and the next append lands right behind them.
// So a hole ends a line, and what follows it is a line of its own.

// cutShort begins each line of an entry that a hole has cut short. Half a
// command must not run, and half a quote would swallow the lines below.
const cutShort = "# cut short by zero bytes: "

// shortestHole is how many zeros make a hole in the middle of a line. Fewer are
// a stray byte or another encoding, and the line is invalid as a whole.
const shortestHole = 4

// withoutHoles takes the holes out of text, and turns what they cut short into
// comments. Without a parser, that is only ever the piece of one line.
func withoutHoles(text string, parse taskfile.Parser) string {
	if !strings.Contains(text, "\x00") {
		return text
	}
	var done, sinceHole strings.Builder
	for line := range strings.Lines(text) {
		for {
			piece, rest, found := cutAtHole(line)
			if !found {
				break
			}
			done.WriteString(endAtHole(sinceHole.String(), piece, parse))
			sinceHole.Reset()

			line = rest
			if piece != "" && rest == "\n" {
				line = "" // the comment has ended the line
			}
		}
		sinceHole.WriteString(line)
	}
	return done.String() + sinceHole.String()
}

// cutAtHole returns what a line has before its first hole, and after it.
func cutAtHole(line string) (piece, rest string, found bool) {
	rest = strings.TrimLeft(line, "\x00")
	if rest != line && !strings.Contains(rest, "\x00") {
		return "", rest, true
	}
	piece, rest, found = strings.Cut(line, strings.Repeat("\x00", shortestHole))
	return piece, strings.TrimLeft(rest, "\x00"), found
}

// endAtHole returns the whole lines above a hole and the piece just before it,
// with the last entry as comments if the hole has cut it short.
func endAtHole(lines, piece string, parse taskfile.Parser) string {
	whole := string(DropLines([]byte(lines), linesCutShort(lines, piece, parse)))

	var text strings.Builder
	text.WriteString(whole)
	for line := range strings.Lines(Terminated(lines[len(whole):] + piece)) {
		text.WriteString(cutShort + line)
	}
	return text.String()
}

// linesCutShort counts the last lines whose entry went on in the piece or the hole.
func linesCutShort(lines, piece string, parse taskfile.Parser) int {
	if parse == nil {
		return 0
	}
	chunks, err := parse(lines, taskfile.Config{Dir: "."})
	if err != nil {
		return linesLeftOpen(lines, err, parse)
	}
	last, count := openEnd(newEntries(chunks, 1))
	switch {
	case last == nil:
		return 0
	case last.Open == taskfile.Unfinished || last.Fence != "":
		return count
	case last.Kind == taskfile.TaskChunk && piece != "" && !StartsNext([]byte(piece), last.Text):
		return count
	}
	return 0
}

// linesLeftOpen is linesCutShort for lines that do not parse, as when the hole has
// taken a closing bracket. An error above the last entry is the user's to mend.
func linesLeftOpen(lines string, cause error, parse taskfile.Parser) int {
	all := slices.Collect(strings.Lines(lines))
	var syntax *taskfile.SyntaxError
	if !errors.As(cause, &syntax) || syntax.Line < 1 || syntax.Line > len(all) {
		return 0
	}
	above := all[:syntax.Line-1]
	faulty := all[syntax.Line-1]
	below := all[syntax.Line:]
	if slices.ContainsFunc(below, func(line string) bool { return StartsNext([]byte(line), faulty) }) {
		return 0
	}
	return linesCutShort(strings.Join(above, ""), faulty, parse) + 1 + len(below)
}

// beginsWithHole reports whether a hole stands where the revision comment does.
func beginsWithHole(data []byte) bool {
	first, _, _ := strings.Cut(Transcode(data[:min(len(data), 256)]), "\n")
	_, _, found := cutAtHole(first)
	return found
}

// noteCutShort warns of the lines among new comments that a hole has cut short.
func (c *Change) noteCutShort(e *entry) {
	if e.Kind != taskfile.PlainChunk {
		return
	}
	number := int(e.line)
	for line := range strings.Lines(e.Text) {
		if piece, found := strings.CutPrefix(line, cutShort); found {
			c.note(number, true, "zero bytes, as a power cut leaves them, cut this entry short, so it does not run; queue it again in full: %s", strings.TrimSpace(piece))
		}
		number++
	}
}
