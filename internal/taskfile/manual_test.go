package taskfile

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var fencedCode = regexp.MustCompile("(?ms)^```(bash|yaml)\n(.*?)^```")

// A warning must be rare, or nobody reads it.
func TestTheExamplesAndTheManualRaiseNoWarning(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	read := func(path string) string {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	tasks := 0
	check := func(path, language, code string) {
		parse := ParseText
		if language == "yaml" {
			parse = ParseYAML
		}
		chunks, _ := parse(code, Config{Dir: "../../examples"}) // some YAML is a config file
		for _, c := range chunks {
			warnings := c.Warnings
			for _, task := range c.Tasks {
				warnings = append(warnings, task.Warnings...)
				tasks++
			}
			if len(warnings) > 0 {
				t.Errorf("%s: %q raises %q", path, c.Text, warnings)
			}
		}
	}

	check("tasks.txt", "bash", read("../../examples/tasks.txt"))
	check("tasks.yaml", "yaml", read("../../examples/tasks.yaml"))
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range append(pages, "../../README.md") {
		for _, m := range fencedCode.FindAllStringSubmatch(read(page), -1) {
			if !strings.Contains(m[2], "gpuqueue ") { // those are for a terminal
				check(page, m[1], m[2])
			}
		}
	}
	if tasks < 30 {
		t.Errorf("only %d tasks were read", tasks)
	}
}
