package queue

import "strings"

// parseText is the parser for files of bash statements.
func parseText(text string, r *reader) ([]*chunk, error) {
	var chunks []*chunk
	for line := range strings.Lines(text) {
		c := &chunk{text: line}
		if command := strings.TrimSpace(line); command != "" && command[0] != '#' {
			c.kind, c.tasks = taskChunk, commandTasks(command, NewOptions(), nil, r)
		}
		for _, t := range c.tasks {
			t.Line = len(chunks) + 1
		}
		chunks = append(chunks, c)
	}
	return chunks, nil
}
