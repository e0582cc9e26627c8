package taskfile

import (
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/shell"
)

// IsSweep reports whether a text configures a sweep of Weights & Biases.
func IsSweep(text string) bool {
	if len(text) > shell.MaxBytes || !strings.Contains(text, "parameters") {
		return false
	}
	var keys map[string]yaml.Node
	if yaml.Unmarshal([]byte(text), &keys) != nil {
		return false
	}
	has := func(key string) bool { return keys[key].Kind != 0 }
	return has("parameters") && (has("method") || has("program") || has("metric")) && !has("tasks")
}
