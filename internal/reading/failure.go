package reading

import (
	"bytes"
	"slices"
	"strings"
)

// A weight says how well a line explains a failure. A later line replaces an earlier one unless it weighs less.
type weight byte

const (
	noCause     weight = iota
	echoed             // a launcher's word that its child has failed, or an error while Python ends
	vague              // any line that calls itself an error
	signalled          // a launcher's word that a signal ended its child
	consequence        // what other ranks see when one has died, and the shell's complaints, after which a script goes on
	stated             // an exception, or a program's own refusal
	asserted           // a kernel's assertion, which the next exception only follows from
)

// A failure is the best explanation so far of why a task would have failed.
type failure struct {
	Cause  string
	Weight weight
	Age    int // lines since
	Went   int // of those, the ones that showed the run going on

	WantsDetail bool   // Cause ends with a colon
	Ignored     bool   // Python has said that it ignores the next exception
	Blaming     bool   // a launcher has begun to tell which child failed first
	Opened      bool   // a line has announced a traceback, which has not ended
	Frame       int    // 1 on the line below a traceback's "File", 2 further below, and else 0
	Source      string // the last line of code in that traceback
}

// How long a cause counts. An error is no failure if the run goes on after it.
const (
	doubtAfter  = 3  // lines of progress
	forgetAfter = 10 // lines of progress
	vagueFor    = 60 // lines of any kind, which is longer than a launcher's traceback
)

func (f *failure) wentOn() {
	f.Opened = false
	if f.Cause == "" {
		return
	}
	f.Went++
	if f.Went >= forgetAfter || f.Went >= doubtAfter && f.Weight <= consequence && f.Weight != echoed {
		*f = failure{}
	} else if f.Went >= doubtAfter {
		f.Weight = echoed
	}
}

// read takes a line, and reports whether it belongs to an error or a warning, and so holds no metric.
func (f *failure) read(line []byte) (isError bool) {
	f.Age++
	if f.Weight == vague && f.Age > vagueFor {
		*f = failure{}
	}
	if f.Opened && bytes.HasPrefix(line, []byte("│")) {
		return true // a traceback in a box
	}
	if f.Frame == 0 && !f.WantsDetail && !mayTellOfFailure(line) {
		return false
	}

	message := withoutPrefix(line)
	trimmed := bytes.TrimSpace(message)
	f.Opened = f.Opened || bytes.Contains(line, []byte("Traceback ("))
	if bytes.HasPrefix(trimmed, []byte(`File "`)) {
		f.Frame = 1
		f.Source = ""
		f.WantsDetail = false
		return true
	}
	if f.Frame > 0 && (len(trimmed) == 0 || bytes.HasPrefix(message, []byte("  "))) {
		if f.Frame == 1 {
			f.Source = shorten(trimmed)
		}
		f.Frame = 2
		return true
	}
	endsTraceback := f.Frame > 0 && (f.Opened || f.Weight < stated) // else the frames are part of an exception's message
	f.Frame = 0
	return f.weigh(string(trimmed), endsTraceback)
}

func (f *failure) weigh(message string, endsTraceback bool) (isError bool) {
	wantedDetail := f.WantsDetail
	f.WantsDetail = false
	if containsAny(message, "Exception ignored", "Error in atexit", "Logging error") {
		f.Ignored = true
		return true
	}

	cause, w, isException := causeIn(message, endsTraceback)
	f.Opened = f.Opened && !isException
	f.Blaming = f.Blaming || strings.HasPrefix(message, "Root Cause")
	// A launcher kills the other ranks, and a time-out aborts them. But a rank that crashes has begun it all.
	if w == signalled && (containsAny(message, "SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE") || f.Blaming && containsAny(message, "SIGKILL")) {
		w = consequence
	}
	if isException && f.Ignored {
		f.Ignored = false
		w = min(w, echoed)
	}
	if isException && !strings.Contains(strings.TrimSuffix(cause, ":"), ":") && f.Source != "" && endsTraceback && !strings.HasSuffix(cause, ":") {
		cause += " at: " + f.Source
	}

	switch {
	case w > noCause && w >= f.Weight:
		*f = failure{Cause: shorten([]byte(cause)), Weight: w, WantsDetail: strings.HasSuffix(cause, ":"), Ignored: f.Ignored}
	case wantedDetail && strings.ContainsFunc(message, func(r rune) bool { return r > '@' && r != '_' }) && !strings.HasPrefix(message, "Traceback"):
		f.Cause = shorten([]byte(f.Cause + " " + message))
		return true
	default:
		f.WantsDetail = wantedDetail && f.Age < 3
	}
	return w > vague || isException || containsAny(message, "Warning:")
}

// mayTellOfFailure spares most lines a closer look. Each phrase of this file has one of these in it.
func mayTellOfFailure(line []byte) bool {
	for i := 0; i+4 <= len(line); i++ {
		if !startsClue[line[i]] {
			continue
		}
		switch string(line[i : i+4]) {
		case "rror", "RROR", "xcep", "File", "ailu", "aile", "atal", "ATAL", "anic", "what", "igna", "ille", "ault", "dump",
			"foun", "such", "enie", "atch", "rupt", "arni", "left", "uota", "dule", "-kil", "race", "uld ", "able":
			return true
		}
	}
	return false
}

var startsClue = func() (starts [256]bool) {
	for _, c := range []byte("rRxFaAwidfselu-") {
		starts[c] = true
	}
	return starts
}()

// withoutPrefix drops what launchers put before each line: "[rank2]: ", "(Worker pid=7) " or "3: ".
func withoutPrefix(line []byte) []byte {
	for range 3 {
		end := 0
		switch digits := digitsEnd(line, 0); {
		case len(line) == 0:
		case line[0] == '[':
			end = bytes.IndexByte(line, ']') + 1
		case line[0] == '(':
			end = bytes.IndexByte(line, ')') + 1
		case digits > 0 && bytes.HasPrefix(line[digits:], []byte(": ")):
			end = digits
		}
		if end == 0 {
			break
		}
		line = bytes.TrimPrefix(bytes.TrimPrefix(line[end:], []byte(":")), []byte(" "))
	}
	return line
}

func containsAny(message string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

// Phrases by which a line weighs less than its form would.
var (
	// These say nothing but that something has failed.
	empty = []string{"ChildFailedError", "srun: error", "sigkill_handler", "elastic.multiprocessing.api:", "elastic.multiprocessing.api]", "elastic/multiprocessing", "error_file",
		"Error executing job", "_FULL_ERROR", "terminated with the following error", "CondaError: Run", "conda run", "make: ***", "Sending process"}
	echoes       = []string{"CalledProcessError", "SystemExit", "See root cause above", "See stack trace"}
	signals      = []string{"SignalException", "ProcessExitedException", ") received by PID", "KeyboardInterrupt"}
	consequences = []string{"Watchdog caught", "watchdog thread terminated", "DistBackendError", "DistNetworkError", "DistStoreError", "NCCL error", "NCCL communicator",
		"by peer", "BrokenPipeError", "device-side assert", "exited unexpectedly", "ActorDiedError", "RayActorError", "EngineDeadError"}
	complaints = []string{": command not found", ": not found", ": No such file or directory", ": Permission denied", "No space left on device", "quota exceeded",
		"can't open file", ": No module named", "syntax error", "Segmentation fault", "Bus error", "oom-kill", "oom_kill"}
)

// causeIn returns the part of a message that could explain a failure, and its weight.
func causeIn(message string, endsTraceback bool) (cause string, w weight, isException bool) {
	cause, isException = exceptionIn(message, endsTraceback)
	lead := message[:len(message)-len(cause)]
	what, isThrown := strings.CutPrefix(message, "what():")
	if !isException {
		cause = strings.TrimSpace(what)
		lead = message
	}

	switch {
	case containsAny(message, empty...), containsAny(lead, "Warning", "WARN", "warning:"):
		return "", noCause, isException
	case strings.Contains(message, "Assertion ") && strings.Contains(message, " failed") && !isException:
		if strings.Contains(message, "thread: [") {
			return message[strings.Index(message, "Assertion "):], asserted, false
		}
		return cause, stated, false
	case containsAny(message, echoes...):
		return cause, echoed, isException
	case containsAny(message, signals...):
		return strings.TrimLeft(strings.TrimPrefix(cause, "traceback"), " :"), signalled, isException
	case containsAny(message, consequences...):
		return cause, consequence, isException
	case isException, isThrown, isRefusal(message), strings.HasPrefix(message, "panic: "), strings.Contains(message, "' panicked at "):
		return cause, stated, isException
	case containsAny(message, complaints...), message == "Killed", strings.Contains(message, " Killed  "):
		return cause, consequence, false
	case callsItselfError(message), strings.HasPrefix(message, "Could not "), strings.HasPrefix(message, "Unable to "), strings.HasPrefix(message, "Failed to "):
		return cause, vague, false
	}
	return "", noCause, false
}

// exceptionIn finds "ValueError: no" at the start of a message, or after a logger's prefix. Below a traceback, any name will do.
func exceptionIn(message string, endsTraceback bool) (exception string, found bool) {
	text := []byte(message[:min(len(message), 400)])
	for i := 0; i < len(text); i++ {
		if !isLetter(text[i]) {
			continue
		}
		end := wordEnd(text, i)
		name := message[i:end]
		class := name[strings.LastIndexByte(name, '.')+1:]
		before := strings.TrimRight(message[:i], " ")

		named := strings.HasSuffix(class, "Error") && class != "Error" || strings.HasSuffix(class, "Exception") || class == "KeyboardInterrupt"
		named = named || endsTraceback && i == 0 && class[0] <= 'Z' && class != strings.ToUpper(class)
		stands := before == "" || strings.ContainsAny(before[len(before)-1:], "]):-|>") || isDigit(before[len(before)-1])
		if named && stands && (end == len(message) && (i == 0 || endsTraceback) || byteAt(text, end) == ':') && !strings.HasSuffix(class, "Warning") {
			return message[i:], true
		}
		i = end
	}
	return "", false
}

// isRefusal reports whether a message has the form "fit.py: error: …".
func isRefusal(message string) bool {
	program, _, found := strings.Cut(message, ": error: ")
	return found && strings.Count(program, " ") <= 1
}

// callsItselfError is true of "Error: no data" and "… ERROR no data", and not of "test error: 0.05".
func callsItselfError(message string) bool {
	for _, mark := range []string{"ERROR", "FATAL", "Error:", "error:", "Error ", "Fatal", "fatal:"} {
		before, after, found := strings.Cut(message, mark)
		after = strings.TrimLeft(after, " :=]|-")
		isMarked := mark[1] < 'a' || strings.HasSuffix(mark, ":") || before == ""
		if found && isMarked && after != "" && numberEnd([]byte(after), 0) == 0 {
			return true
		}
	}
	return false
}
