package taskfile

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"gpuqueue/internal/task"
)

// yamlEntryOf returns the line that queues a command at the end of any readable
// file: nothing above can take in a dash in the first column.
func yamlEntryOf(args []string, options [][2]string) (string, error) {
	command, err := task.CommandOf(args)
	if err != nil {
		return "", err
	}
	keys, values := []string{"run"}, map[string][]string{"run": {command}}
	checked := task.NewOptions()
	for _, option := range options {
		key, value := strings.ToLower(option[0]), option[1]
		if err := checked.Set(key, value); err != nil {
			return "", err
		}
		if values[key] == nil {
			keys = append(keys, key)
		} else if !task.ListOptions[key] {
			values[key] = nil
		}
		values[key] = append(values[key], value)
	}
	line := "- {"
	for _, key := range keys {
		for i, value := range values[key] {
			if !utf8.ValidString(value) {
				return "", fmt.Errorf("%s holds bytes that are not UTF-8, which YAML cannot carry; use a text task file", key)
			}
			values[key][i] = strconv.Quote(value) // each of Go's escapes means the same in YAML
		}
		value := strings.Join(values[key], ", ")
		if len(values[key]) > 1 {
			value = "[" + value + "]"
		}
		line += key + ": " + value + ", "
	}
	return line + "setup: no}\n", nil
}
