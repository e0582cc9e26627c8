package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuqueue/internal/text"
)

// examineLogout tells whether a runner outlives the user's logout. It reads systemd's files below root,
// and the user's own units in the directory units.
func examineLogout(root, units string) Finding {
	const subject = "logout"
	user := text.User(os.Getuid())
	if !killsAtLogout(logindSettings(root), user) {
		return Finding{subject, Fine, "logind is not set to kill your processes"}
	}

	var steps []string
	if !exists(filepath.Join(root, "var/lib/systemd/linger", user)) {
		steps = append(steps, "run `loginctl enable-linger`")
	}
	if !unitInstalled(root, units) {
		steps = append(steps, "copy examples/gpuqueue.service from gpuqueue's source into "+units)
	}
	if !unitEnabledHere(units) {
		steps = append(steps, "run `systemctl --user enable --now gpuqueue`")
	}
	if len(steps) == 0 {
		return Finding{subject, Fine, "the systemd user unit outlives your logout; a runner in tmux would not"}
	}
	return Finding{subject, Wrong, "logging out kills your processes, tmux too; " + strings.Join(steps, ", then ")}
}

// logindSettings reads logind's files below root, where the last setting wins.
func logindSettings(root string) map[string]string {
	files := []string{filepath.Join(root, "usr/lib/systemd/logind.conf"), filepath.Join(root, "etc/systemd/logind.conf")}
	var dropIns []string
	for _, dir := range []string{"usr/lib", "run", "etc"} {
		found, _ := filepath.Glob(filepath.Join(root, dir, "systemd/logind.conf.d/*.conf")) // the pattern is sound
		dropIns = append(dropIns, found...)
	}
	slices.SortStableFunc(dropIns, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })

	set := map[string]string{"KillExcludeUsers": "root"}
	for _, file := range append(files, dropIns...) {
		data, _ := os.ReadFile(file) // most of them do not exist
		for line := range strings.Lines(string(data)) {
			key, value, _ := strings.Cut(line, "=")
			set[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return set
}

func killsAtLogout(set map[string]string, user string) bool {
	listed := func(key string) bool { return slices.Contains(strings.Fields(set[key]), user) }
	switch {
	case listed("KillExcludeUsers"):
		return false
	case set["KillOnlyUsers"] != "":
		return listed("KillOnlyUsers")
	}
	kills, _ := text.ParseYesNo(set["KillUserProcesses"]) // unset means no
	return kills
}

// userUnits is where `systemctl --user enable` leaves its links.
func userUnits() string {
	config, err := os.UserConfigDir()
	if err != nil {
		config = "~/.config" // for the advice; nothing is found there
	}
	return filepath.Join(config, "systemd/user")
}

const unitFile = "gpuqueue.service"

// unitInstalled looks where the user, the tarball and the packages put the unit.
func unitInstalled(root, units string) bool {
	home, _ := os.UserHomeDir() // without one, the other places remain
	places := []string{units, filepath.Join(home, ".local/share/systemd/user"), filepath.Join(root, "usr/lib/systemd/user")}
	return unitEnabled(units) || slices.ContainsFunc(places, func(dir string) bool { return exists(filepath.Join(dir, unitFile)) })
}

func unitEnabled(units string) bool {
	return exists(filepath.Join(units, "default.target.wants", unitFile))
}

// unitEnabledHere follows the conditions in examples/gpuqueue.service.
func unitEnabledHere(units string) bool {
	host, _ := os.Hostname()        // without one, no link names this host
	entries, _ := os.ReadDir(units) // nor without the directory
	var links []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "gpuqueue-on-") {
			links = append(links, entry.Name())
		}
	}
	return unitEnabled(units) && (len(links) == 0 || slices.Contains(links, "gpuqueue-on-"+host+".service"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
