package reason

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualListsEveryCode(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reason-codes.md")
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob("*.go")
	declaration := regexp.MustCompile(`Code\w+ +Code = "(\w+)"`)
	codes := 0
	for _, file := range files {
		source, _ := os.ReadFile(file)
		for _, match := range declaration.FindAllStringSubmatch(string(source), -1) {
			codes++
			if !strings.Contains(string(manual), "`"+match[1]+"`") {
				t.Errorf("%s is missing", match[1])
			}
		}
	}
	if codes == 0 {
		t.Error("no code was found")
	}
}
