package launcher

import (
	"regexp"
	"slices"
)

var (
	rankSetting = regexp.MustCompile(`(?i)(?:^|[\s"'(]|--)(?:node[-_]|machine[-_])?rank[= ]`)
	sizeSetting = regexp.MustCompile(`(?i)(?:^|[\s"'(]|--)(?:world[-_]size|nnodes|num[-_]nodes|num[-_]machines)[= ]+["']?([^\s"';]*)`)
)

// IsRank reports whether the task with this code may be one rank of several, which must all name one port.
func IsRank(code string) bool {
	sizes := sizeSetting.FindAllStringSubmatch(code, -1)
	if len(sizes) == 0 {
		return rankSetting.MatchString(code)
	}
	return slices.ContainsFunc(sizes, func(m []string) bool { return m[1] != "1" })
}
