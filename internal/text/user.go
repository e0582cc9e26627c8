package text

import (
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// userNames is a cache, since a look-up may go over the network.
var userNames sync.Map

// User writes a user's name, or their number if they have no passwd entry.
func User(uid int) string {
	if name, ok := userNames.Load(uid); ok {
		return name.(string)
	}
	name := strconv.Itoa(uid)
	if u, err := user.LookupId(name); err == nil {
		name = u.Username
	}
	userNames.Store(uid, name)
	return name
}

// ExpandTilde replaces the ~ or ~NAME that a path starts with by that home directory.
func ExpandTilde(path string) (string, error) {
	first, rest, _ := strings.Cut(path, "/")
	name, ok := strings.CutPrefix(first, "~")
	if !ok {
		return path, nil
	}
	if name == "" {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	owner, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return filepath.Join(owner.HomeDir, rest), nil
}
