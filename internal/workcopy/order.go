package workcopy

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/snapshot"
)

const (
	orderVariable = "GPUQUEUE_SNAPSHOT_ORDER"
	orderVersion  = 1
)

// An Order asks for a working copy for one attempt.
type Order struct {
	Version int
	ledger.Snapshot
	Own     snapshot.Own
	Task    int64
	Token   string
	WorkDir string // in which the command will run
	Follows bool   // the task has waited for others

	// The supervisor adds these.
	Place string // the directory that holds the copy
	Boot  string
}

// Variable returns the entry of an attempt's environment that gives the order to its supervisor.
func (o Order) Variable() string {
	o.Version = orderVersion
	data, _ := json.Marshal(o) // plain values always encode
	return orderVariable + "=" + string(data)
}

func isOrder(variable string) bool { return strings.HasPrefix(variable, orderVariable+"=") }

// Wanted reports whether an attempt's environment holds an order.
func Wanted(env []string) bool { return slices.ContainsFunc(env, isOrder) }

// cutOrder takes the order out of an environment, so that a runner within the task does not pass it on.
func cutOrder(env []string) (o Order, rest []string, err error) {
	_, data, _ := strings.Cut(env[slices.IndexFunc(env, isOrder)], "=")
	err = json.Unmarshal([]byte(data), &o)
	return o, slices.DeleteFunc(slices.Clone(env), isOrder), err
}

func ordersDir(stateDir string) string { return filepath.Join(snapshot.Dir(stateDir), "copies") }

func (o Order) path() string { return filepath.Join(ordersDir(o.Own.StateDir), o.Token) }

func (o Order) store() error {
	data, _ := json.Marshal(o)
	if err := snapshot.WriteFile(o.path(), data); err != nil {
		return err
	}
	return snapshot.Sync(ordersDir(o.Own.StateDir))
}

func loadOrder(stateDir, token string) (o Order, err error) {
	data, err := os.ReadFile(filepath.Join(ordersDir(stateDir), token))
	if err != nil {
		return o, err
	}
	if err := json.Unmarshal(data, &o); err != nil {
		return o, fmt.Errorf("the record of its working copy is damaged: %w", err)
	}
	if o.Version > orderVersion {
		return o, errors.New("a newer gpuqueue made its working copy")
	}
	o.Own.StateDir = stateDir
	return o, nil
}

// Tokens returns the attempts whose working copies have not been removed.
func Tokens(stateDir string) (tokens []string) {
	entries, _ := os.ReadDir(ordersDir(stateDir)) // none before the first
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			tokens = append(tokens, entry.Name())
		}
	}
	return tokens
}

// hiddenDir holds the copies where .git is only a file, as in a linked work tree, or lies on another file system.
const hiddenDir = ".gpuqueue-copies"

// copiesDir returns the directory for a project's working copies.
func copiesDir(root string) string {
	dotGit := filepath.Join(root, ".git")
	if stamp, err := snapshot.StampOf(dotGit); err == nil && stamp.Mode.IsDir() && sameDevice(root, dotGit) {
		return filepath.Join(dotGit, "gpuqueue")
	}
	return filepath.Join(root, hiddenDir)
}

// tree stands for /.
func (o Order) tree() string { return filepath.Join(o.Place, "tree") }

// inTree returns an absolute path as one from the top of the tree.
func inTree(live string) string { return filepath.Join(".", live) }

// copyRoot stands for the project's root.
func (o Order) copyRoot() string { return filepath.Join(o.tree(), o.Root) }

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no reboot is seen
	return strings.TrimSpace(string(id))
}
