package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestPackedStatementsAreReported(t *testing.T) {
	for statement, want := range map[string]int{
		"a, b = b, a":                        0,
		"a, b, c := f()":                     0,
		"if x := f(); x {}":                  0,
		"if err = f(); err != nil {}":        0,
		"if _, err = f(); err != nil {}":     0,
		"for i = 0; i < n; i++ {}":           0,
		"a, b, c = x, y, z":                  1,
		"a, b, c := x, y, z":                 1,
		"if r.x, err = f(); err != nil {}":   1,
		"if n++; n > 1 {}":                   1,
		"if x {} else if n += 2; n > 1 {}":   1,
		"if f(); x {}":                       1,
		"switch x = f(); x {}":               1,
		"switch f(); x.(type) {}":            1,
		"if a, b, c = nil, true, 0; done {}": 2,
	} {
		dir := t.TempDir()
		for _, name := range []string{"code.go", "code_test.go"} {
			source := "package p\nfunc _() {\n" + statement + "\n}\n"
			if err := os.WriteFile(filepath.Join(dir, name), []byte(source), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		findings, err := checkTree(dir)
		if err != nil || len(findings) != want {
			t.Errorf("%s: got %q, %v; want %d findings", statement, findings, err, want)
		}
	}
}
