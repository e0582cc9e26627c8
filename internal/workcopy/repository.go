package workcopy

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"gpuqueue/internal/git"
	"gpuqueue/internal/snapshot"
)

// makeRepository gives the copy a .git of its own, at the snapshot's commit and branch, so that a script
// which asks git gets the truth. It borrows the project's objects and settings, and writes to neither.
func (b *builder) makeRepository() error {
	live := git.Repository{Dir: b.Root}
	common := live.CommonDir()
	tags, _ := live.Run(nil, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags") // only `git describe` misses them
	shallow, _ := os.ReadFile(filepath.Join(common, "shallow"))
	exclude, _ := os.ReadFile(filepath.Join(common, "info", "exclude"))

	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(filepath.Join(common, "config"))
	config := "[include]\npath = \"" + quoted + "\"\n[core]\nbare = false\nfsmonitor =\n[diff]\nignoreSubmodules = all\n"
	if len(b.Commit) > 40 {
		config += "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
	}
	files := map[string]string{
		"HEAD":                    "ref: refs/heads/main\n",
		"config":                  config,
		"packed-refs":             string(tags),
		"refs/heads/.keep":        "",
		"objects/info/alternates": filepath.Join(common, "objects") + "\n",
		"info/exclude":            string(exclude) + "\n" + b.linkPatterns(),
	}
	if len(shallow) > 0 {
		files["shallow"] = string(shallow)
	}
	switch {
	case b.Commit == "":
	case b.Branch == "":
		files["HEAD"] = b.Commit + "\n"
	default:
		files["HEAD"] = "ref: " + b.Branch + "\n"
		files[b.Branch] = b.Commit + "\n"
	}

	for name, content := range files {
		path := filepath.Join(b.inCopy(b.Root), ".git", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
			return err
		}
	}
	_, _ = git.Repository{Dir: b.inCopy(b.Root)}.Run(nil, "read-tree", "HEAD") // the commit may be gone from the project
	return nil
}

var patternEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")

// linkPatterns has git ignore the links, which a pattern such as data/ does not fit.
func (b *builder) linkPatterns() string {
	var patterns strings.Builder
	for name, p := range b.manifest.Files {
		if path := filepath.Join("/", name); p.Link && snapshot.Within(b.Root, path) {
			patterns.WriteString("/" + patternEscapes.Replace(b.fromRoot(path)) + "\n")
		}
	}
	return patterns.String()
}
