package aside

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40 // as in the kernel

// approach follows a path as far as it exists, and touches no mount that is silent.
func (op *operation) approach(place string) error {
	mounts := readMounts()
	path := "/"
	rest := strings.Split(place, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		next := filepath.Join(path, rest[0])
		rest = rest[1:]
		if err := op.moveTo(mounts.holding(next)); err != nil {
			return err
		}

		target, err := os.Readlink(next)
		switch {
		case errors.Is(err, unix.EINVAL): // it is no link
			path = next
		case err != nil:
			rest = nil
		default:
			links++
			rest = append(strings.Split(target, "/"), rest...)
			if filepath.IsAbs(target) {
				path = "/"
			}
		}
	}

	// The names may all have come from a cache, but this goes to the server.
	if err := op.moveTo(mounts.holding(path)); err != nil {
		return err
	}
	_ = unix.Statfs(path, new(unix.Statfs_t)) // any answer will do
	return nil
}

// mounts is the set of mount points.
type mounts map[string]bool

var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func readMounts() mounts {
	table, _ := os.ReadFile("/proc/self/mounts") // without it, all is one mount
	points := mounts{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 1 {
			points[unescape.Replace(fields[1])] = true
		}
	}
	return points
}

// holding returns the mount of a path that has no links.
func (m mounts) holding(path string) spot {
	for path != "/" && !m[path] {
		path = filepath.Dir(path)
	}
	return spot{name: path, mount: true}
}
