package text

import (
	"os/user"
	"strconv"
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
