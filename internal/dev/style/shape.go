package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
)

// Beyond these, a package is two packages and a type is two types.
const (
	mostLines       = 3400
	mostMethodFiles = 5
)

// A shape is how the code is spread over packages and files.
type shape struct {
	lines       map[string]int             // by folder
	methodFiles map[string]map[string]bool // by folder and type
}

func newShape() *shape {
	return &shape{lines: map[string]int{}, methodFiles: map[string]map[string]bool{}}
}

func (s *shape) add(files *token.FileSet, file *ast.File) {
	source := files.File(file.Pos())
	folder := filepath.Dir(source.Name())
	s.lines[folder] += source.LineCount()

	for _, declaration := range file.Decls {
		method, ok := declaration.(*ast.FuncDecl)
		if !ok || method.Recv == nil {
			continue
		}
		key := folder + ": type " + typeName(method.Recv.List[0].Type)
		if s.methodFiles[key] == nil {
			s.methodFiles[key] = map[string]bool{}
		}
		s.methodFiles[key][source.Name()] = true
	}
}

// typeName finds T in a receiver such as *T or T[P].
func typeName(receiver ast.Expr) string {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name
		}
	}
	return ""
}

func (s *shape) findings() (findings []string) {
	for _, folder := range slices.Sorted(maps.Keys(s.lines)) {
		if n := s.lines[folder]; n > mostLines {
			findings = append(findings, fmt.Sprintf("%s: %d lines; move a job of its own to another package", folder, n))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.methodFiles)) {
		if n := len(s.methodFiles[key]); n > mostMethodFiles {
			findings = append(findings, fmt.Sprintf("%s has methods in %d files; gather them, or split the type", key, n))
		}
	}
	return findings
}
