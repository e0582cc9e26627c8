package signals

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

var shells = []string{"bash", "sh", "dash", "zsh", "ksh"}

// Read describes a process. What cannot be read, since it has ended or is another user's, stays empty.
func Read(pid, parent int) Process {
	dir := "/proc/" + strconv.Itoa(pid)
	read := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(dir, name))
		return string(data)
	}
	p := Process{PID: pid, Parent: parent, Command: read("cmdline")}
	p.Rank = strings.Contains("\x00"+read("environ"), "\x00TORCHELASTIC_RUN_ID=")

	_, rest, _ := strings.Cut(read("status"), "\nSigCgt:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	p.Caught, _ = strconv.ParseUint(mask, 16, 64)

	program, _ := os.Readlink(filepath.Join(dir, "exe"))
	p.Shell = slices.Contains(shells, filepath.Base(strings.TrimSuffix(program, " (deleted)")))
	return p
}
