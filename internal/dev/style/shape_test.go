package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASprawlingPackageOrTypeIsReported(t *testing.T) {
	dir := t.TempDir()
	for i := range mostMethodFiles + 1 {
		if findings, _ := checkTree(dir); len(findings) > 0 {
			t.Fatalf("with %d files: %q", i, findings)
		}
		source := fmt.Sprintf("package p\nfunc (*T[P]) m%d() {}\n%s", i, strings.Repeat("//\n", mostLines/(mostMethodFiles+1)))
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".go")), []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	findings, err := checkTree(dir)
	if err != nil || len(findings) != 2 || !strings.Contains(findings[1], "type T has methods in 6 files") {
		t.Errorf("got %q, %v", findings, err)
	}
}
