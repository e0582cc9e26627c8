package pitfall_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpuqueue/internal/taskfile"
)

func TestTheExamplesAndTheManualsTaskFilesRaiseNoWarning(t *testing.T) {
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join("../..", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	expect(t, taskfile.ParseText, "", read("examples/tasks.txt"))
	expect(t, taskfile.ParseYAML, "", read("examples/tasks.yaml"))

	snippets := regexp.MustCompile("(?s)```bash\n(.*?)```").FindAllStringSubmatch(read("README.md")+read("docs/task-file.md"), -1)
	if len(snippets) < 3 {
		t.Fatalf("only %d snippets were found", len(snippets))
	}
	for _, snippet := range snippets {
		if !strings.Contains(snippet[1], "gpuqueue") { // not one for the terminal
			expect(t, taskfile.ParseText, "", strings.ReplaceAll(snippet[1], "sbatch gpu.slurm", "sbatch --wrap true"))
		}
	}
}
