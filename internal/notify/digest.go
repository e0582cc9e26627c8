package notify

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/text"
)

const (
	keptPerKind = 50
	tailLines   = 10
)

// A digest holds the events that one message will tell: all are counted, and some are kept.
type digest map[string]tally

type tally struct {
	count int
	notes []*note
}

// add counts events of one kind, which are newer than those that d has.
func (d digest) add(kind string, newer tally) {
	t := d[kind]
	if kind == "paused" || kind == "empty" {
		t = tally{} // only the latest says how things stand
	}
	t.count += newer.count
	t.notes = append(t.notes, newer.notes[:min(len(newer.notes), keptPerKind-len(t.notes))]...)
	d[kind] = t
}

// A message is ready for a service.
type message struct {
	title string // holds none of the user's text
	body  string
}

// compose writes d within the size that s takes. tail reads a log's last lines.
func (d digest) compose(s *service, host string, now time.Time, tail func(path string, n int) []string) message {
	var notes []*note
	var counts []string
	untold := 0
	for _, kind := range append([]string{setAside}, kinds...) {
		t := d[kind]
		notes = append(notes, t.notes...)
		untold += t.count
		switch {
		case t.count == 0:
		case kind == "paused" || kind == "empty":
			counts = append(counts, "queue "+kind)
		case kind == setAside:
			counts = append(counts, text.Count(t.count, "GPU")+" set aside")
		case kind == "start":
			counts = append(counts, fmt.Sprintf("%d started", t.count))
		default:
			counts = append(counts, fmt.Sprintf("%d %s", t.count, kind))
		}
	}
	m := message{title: text.Clip(fmt.Sprintf("gpuqueue on %s: %s", text.Clip(host, 24), strings.Join(counts, ", ")), 100)}
	if !s.titled {
		m.body = m.title + "\n"
	}
	// The time keeps a second try from being an identical message, which PushPlus limits.
	footer := s.line(filepath.Base(notes[0].file), 60) + "sent " + now.Format("Jan 2 15:04:05 MST")
	more := s.line("more; see gpuqueue status --all --file "+text.Quote(notes[0].file), min(s.size/8, 400))
	room := s.size - len(footer) - len(more) - 20
	for _, n := range notes {
		entry := n.entry(s, room-len(m.body), tail)
		if entry == "" {
			break
		}
		m.body += entry
		untold--
	}
	if untold > 0 {
		m.body += fmt.Sprintf("and %d %s", untold, more)
	}
	m.body += footer
	return m
}

// entry writes n in at most room bytes, or not at all. A failure or a stall keeps the end of its log.
func (n *note) entry(s *service, room int, tail func(string, int) []string) string {
	// Whatever the text, a pause, an end and one failure with its last line fit in a message.
	width := min(s.size/8, 400)
	head := s.line(n.at.Format("15:04 ")+n.summary(), width)
	if n.command != "" {
		head += s.line("$ "+n.command, width)
	}
	if len(head) > room {
		return ""
	}
	if n.kind != "failed" && n.kind != "stalled" {
		return head
	}
	log := ""
	for _, line := range slices.Backward(tail(n.log, tailLines)) {
		line = s.line("| "+line, width)
		if len(head)+len(line)+len(log) > room {
			if log == "" {
				return ""
			}
			break
		}
		log = line + log
	}
	return head + log
}

// line makes the user's text one line of at most size bytes, in which s finds no markup and no mention.
func (s *service) line(raw string, size int) string {
	const invisible = "\u200b" // breaks @everyone, <!channel>, <at user_id="all"> and [text](link)
	var b strings.Builder
	for _, r := range text.Line(text.Clip(raw, size)) {
		if b.Len() >= size-len("&amp;…``\n") {
			b.WriteString("…")
			break
		}
		switch {
		case s.markup == slackMarkup && r == '&':
			b.WriteString("&amp;")
		case s.markup == slackMarkup && r == '<':
			b.WriteString("&lt;")
		case s.markup == slackMarkup && r == '>':
			b.WriteString("&gt;")
		case s.markup != noMarkup && r == '`':
			b.WriteByte('\'')
		case r == '@' || r == '<':
			b.WriteString(string(r) + invisible)
		case r == '(' && strings.HasSuffix(b.String(), "]"):
			b.WriteString(invisible + "(")
		default:
			b.WriteRune(r)
		}
	}
	if s.markup == noMarkup {
		return b.String() + "\n"
	}
	// A code span per line, since shoutrrr takes a fenced block apart for some services.
	return "`" + b.String() + "`\n"
}
