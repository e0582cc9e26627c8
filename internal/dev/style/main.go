// Command style reports lines that pack several effects: an assignment of
// three or more values, and an if or switch whose header changes something.
// It also reports a package that is too long, and a type that is spread too far.
// It reads the Go files below the current directory, except tests.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	findings, err := checkTree(".")
	if err != nil {
		fmt.Fprintln(os.Stderr, "style:", err)
		os.Exit(2)
	}
	for _, finding := range findings {
		fmt.Println(finding)
	}
	if len(findings) > 0 {
		os.Exit(1)
	}
}

func checkTree(root string) ([]string, error) {
	var findings []string
	files := token.NewFileSet()
	shape := newShape()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && path != root && skipped(path) {
			return filepath.SkipDir
		}
		if filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		findings = append(findings, check(files, file)...)
		shape.add(files, file)
		return nil
	})
	return append(findings, shape.findings()...), err
}

func skipped(dir string) bool {
	name := filepath.Base(dir)
	return name == "testdata" || strings.HasPrefix(name, ".")
}

// check returns one message for each packed statement in the file.
func check(files *token.FileSet, file *ast.File) []string {
	var findings []string
	report := func(node ast.Node, message string) {
		findings = append(findings, fmt.Sprintf("%s: %s", files.Position(node.Pos()), message))
	}
	const inHeader = "side effect in a header; move it to a line of its own"
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.AssignStmt:
			if len(node.Rhs) >= 3 {
				report(node, "assignment of three or more values; give each a line")
			}
		case *ast.IfStmt:
			if hasEffect(node.Init) {
				report(node, inHeader)
			}
		case *ast.SwitchStmt:
			if hasEffect(node.Init) {
				report(node, inHeader)
			}
		case *ast.TypeSwitchStmt:
			if hasEffect(node.Init) {
				report(node, inHeader)
			}
		}
		return true
	})
	return findings
}

// hasEffect reports whether the first statement of a header does more than
// declare variables or keep the error of a call.
func hasEffect(init ast.Stmt) bool {
	if init == nil {
		return false
	}
	assignment, ok := init.(*ast.AssignStmt)
	if !ok {
		return true
	}
	return assignment.Tok != token.DEFINE && !keepsOnlyError(assignment)
}

// keepsOnlyError recognises `err = f()` and `_, err = f()`.
func keepsOnlyError(assignment *ast.AssignStmt) bool {
	if _, isCall := assignment.Rhs[0].(*ast.CallExpr); !isCall || len(assignment.Rhs) > 1 {
		return false
	}
	for _, target := range assignment.Lhs {
		name, ok := target.(*ast.Ident)
		if !ok || name.Name != "err" && name.Name != "_" {
			return false
		}
	}
	return true
}
