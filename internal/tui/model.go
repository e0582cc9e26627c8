package tui

import (
	"fmt"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

const (
	logLines   = 1000
	noticeTime = 5 * time.Second
)

type model struct {
	actions       chan<- action
	unanswered    int
	width, height int
	now           time.Time

	loaded            bool
	status            dispatch.Status
	gpus              []gpustate.GPU
	statusErr, gpuErr error

	rows   []*dispatch.TaskStatus // by section
	cursor int
	chosen bool // until the user picks a task, the cursor stays on the first row

	log     logMsg
	reading bool // a log is being read
	zoomed  bool // the chosen task fills the screen
	back    int  // lines that its log is scrolled up

	confirm  *step // what y would do
	notice   string
	noticeAt time.Time
}

type logMsg struct {
	path  string
	lines []string
}

func (m *model) Init() tea.Cmd { return nil }

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	m.now = time.Now()
	if m.now.Sub(m.noticeAt) > noticeTime {
		m.notice = ""
	}
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		m.width = msg.Width
		m.height = msg.Height
	case tea.KeyPressMsg:
		return m, m.press(msg.String())
	case statusMsg:
		m.statusErr = msg.err
		if msg.err == nil {
			m.show(msg.status, msg.rows)
		}
		return m, m.readLog()
	case gpusMsg:
		m.gpus = msg.gpus
		m.gpuErr = msg.err
	case answerMsg:
		m.unanswered--
		m.say(msg.done)
		if msg.err != nil {
			m.say(msg.err.Error())
		}
	case logMsg:
		m.log = msg
		m.reading = false
		if t := m.selected(); t != nil && t.Log != msg.path {
			return m, m.readLog()
		}
	}
	return m, nil
}

// show takes a new status and keeps the cursor on its task, wherever that has moved.
func (m *model) show(status dispatch.Status, rows []*dispatch.TaskStatus) {
	if was := m.selected(); was != nil && m.chosen {
		i := slices.IndexFunc(rows, func(t *dispatch.TaskStatus) bool {
			if was.ID == nil {
				return t.Line == was.Line && t.Command == was.Command
			}
			return t.ID != nil && *t.ID == *was.ID
		})
		if i >= 0 {
			m.cursor = i
		}
	}
	m.loaded = true
	m.status = status
	m.rows = rows
	m.cursor = clamp(m.cursor, len(rows)-1)
}

func (m *model) selected() *dispatch.TaskStatus {
	if m.cursor >= len(m.rows) {
		return nil
	}
	return m.rows[m.cursor]
}

// readLog reads one log at a time, and none while the user reads further up.
func (m *model) readLog() tea.Cmd {
	t := m.selected()
	if t == nil || m.reading {
		return nil
	}
	scrolledUp := m.back > 0 && t.Log == m.log.path
	if scrolledUp {
		return nil
	}
	m.reading = true
	return func() tea.Msg { return logMsg{t.Log, text.Tail(t.Log, logLines)} }
}

func (m *model) say(notice string) {
	m.notice = notice
	m.noticeAt = m.now
}

func (m *model) press(key string) tea.Cmd {
	m.notice = ""
	if s := m.confirm; s != nil && key != "ctrl+c" {
		m.confirm = nil
		if key == "y" || key == "Y" {
			m.ask(s.action())
		}
		return nil
	}
	switch key {
	case "q", "esc":
		if m.zoomed {
			m.zoomed = false
			m.back = 0
		} else if key == "q" {
			return tea.Quit
		}
	case "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	case "ctrl+l":
		return tea.ClearScreen
	case "enter", "l":
		m.zoomed = !m.zoomed && m.selected() != nil
		m.back = 0
		m.chosen = true
	case "p":
		if m.status.Paused == "" {
			m.ask(action{func(s Source) error { return s.Pause(true) }, "paused: running tasks go on, and nothing new starts"})
		} else {
			m.ask(action{func(s Source) error { return s.Pause(false) }, "resumed"})
		}
	default:
		if t := m.selected(); t != nil && taskKeyFor(key, t) != nil {
			m.steer(step{taskKeyFor(key, t), t})
			return nil
		}
		m.move(key)
		return m.readLog()
	}
	return nil
}

func (m *model) move(key string) {
	page := max(1, m.height/2)
	all := len(m.rows) + logLines
	by, moves := map[string]int{
		"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -page, "pgdown": page,
		"home": -all, "g": -all, "end": all, "G": all, "tab": 0,
	}[key]
	switch t := m.selected(); {
	case !moves || t == nil:
	case m.zoomed:
		m.back = clamp(m.back-by, len(m.logRows(t))-m.logRoom(t))
	case key == "tab":
		_, end := m.bounds(sectionOf(t))
		m.cursor = end % len(m.rows)
		m.chosen = true
	default:
		m.cursor = clamp(m.cursor+by, len(m.rows)-1)
		m.chosen = true
	}
}

// steer does what a key asks for, or asks first, or says why it cannot.
func (m *model) steer(s step) {
	m.chosen = true
	switch t := s.task; {
	case t.ID == nil:
		m.say("no runner has read this line yet; change it with gpuqueue edit")
	case !s.fits(t):
		m.say(fmt.Sprintf("%s is %s; %s", title(t), t.State, s.otherwise))
	case s.question != "":
		m.confirm = &s
	default:
		m.ask(s.action())
	}
}

func (m *model) ask(a action) {
	select {
	case m.actions <- a:
		m.unanswered++
	default:
		m.say("the queue is not answering; try again in a moment")
	}
}

// clamp keeps n between 0 and most, or at 0 if most is below.
func clamp(n, most int) int { return max(0, min(n, most)) }
