package launcher

import (
	"regexp"
	"strconv"
	"strings"
)

// This file is about the programs that the table does not know, and that are given a device by its number.

// A Mention is a GPU that a command's arguments pick by number.
type Mention struct {
	Text  string
	Index int // -1 for {gpu}
}

const (
	// deviceKey is what comes before the name in --gpu or trainer.devices=.
	deviceKey = `(?:^|[\s"'])(?:--?|\+*)(?:\w+\.)*`
	number    = `\d{1,4}`
	// These take a device's number.
	takesIndex = `(?:(?:cuda[-_])?(?:gpu|device)|(?:cuda|gpu|device)[-_]?(?:ids?|idx|index|list)|gpu[-_]?no|(?:cuda[-_])?visible[-_](?:gpus|devices)|(?:base|which)[-_]gpu(?:[-_]ids?)?)`
	// These as often take a count or a yes, so only a list is sure to name devices.
	takesEither = `(?:gpus|(?:(?:cuda|gpu)[-_])?devices|cuda)`
)

var (
	deviceArgument = regexp.MustCompile(`\bcuda:(` + number + `(?:,` + number + `)*\b|\{gpu\})` +
		`|` + deviceKey + takesIndex + `[ =]+["'\[]*(` + number + `(?:[, ]+` + number + `)*(?:$|[\s"',\];)&|])|\{gpu\})` +
		`|` + deviceKey + takesEither + `[ =]+["']*(\[[\d, ]+\]|` + number + `,[\d,]*|` + number + `(?: ` + number + `)+(?:$|[\s"']))` +
		`|--cuda[ =]([2-9])\b`)
	// mendedArgument matches flags that become the task's own GPUs at the start.
	mendedArgument = regexp.MustCompile(`--gpus[ =]\S*device=\S*|(?s:(accelerate.*?)--gpu[-_]ids)`)
	digits         = regexp.MustCompile(`\d+`)
)

// MayNameDevice spares most commands FindMentions. It errs towards yes, also where the number may be in a variable.
func MayNameDevice(code string) bool {
	for _, name := range [...]string{"cuda", "gpu", "device"} {
		for _, rest, found := strings.Cut(code, name); found; _, rest, found = strings.Cut(rest, name) {
			value := strings.TrimLeft(strings.TrimLeft(rest, "-_sidxnelto"), ":= \t\"'[") // the letters of ids, idx, index, list and no
			if value != "" && strings.IndexByte("0123456789${", value[0]) >= 0 {
				return true
			}
		}
	}
	return false
}

// FindMentions finds the device numbers in code whose variables have been filled in.
func FindMentions(code string) (mentions []Mention) {
	code = mendedArgument.ReplaceAllString(code, "$1")
	for _, m := range deviceArgument.FindAllStringSubmatch(code, 100) {
		mention := Mention{strings.Trim(m[0], " \t\r\n\f\"';)&|"), -1}
		if !strings.HasPrefix(mention.Text, "-") && !strings.ContainsAny(mention.Text, "=:") {
			continue // mere words, as in echo gpu 3
		}
		for _, found := range digits.FindAllString(strings.Join(m[1:], " "), -1) {
			index, _ := strconv.Atoi(found) // one that overflows is the largest there is
			mention.Index = max(mention.Index, index)
		}
		mentions = append(mentions, mention)
	}
	return mentions
}
