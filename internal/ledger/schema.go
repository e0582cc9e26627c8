package ledger

import "fmt"

// migrations[n] takes a ledger from format n to format n+1. None is ever changed.
var migrations = []string{`
CREATE TABLE records (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE tasks (
	id INTEGER PRIMARY KEY, run INTEGER NOT NULL, state TEXT NOT NULL, name TEXT NOT NULL, batch INTEGER NOT NULL,
	command TEXT NOT NULL, started INTEGER NOT NULL, ended INTEGER NOT NULL, cause INTEGER NOT NULL,
	details BLOB NOT NULL, spec BLOB NOT NULL);
CREATE INDEX tasks_by_state ON tasks (state, ended);
CREATE INDEX tasks_by_name ON tasks (name, batch) WHERE name != '';
CREATE TABLE attempts (
	task INTEGER NOT NULL, number INTEGER NOT NULL, state TEXT NOT NULL, gpus TEXT NOT NULL, count INTEGER NOT NULL,
	started INTEGER NOT NULL, ended INTEGER NOT NULL, PRIMARY KEY (task, number)) WITHOUT ROWID;
`, `
CREATE TABLE setups (key TEXT PRIMARY KEY, above TEXT NOT NULL, code TEXT NOT NULL);
ALTER TABLE tasks ADD COLUMN setup TEXT NOT NULL DEFAULT '';
ALTER TABLE attempts ADD COLUMN facts BLOB NOT NULL DEFAULT '{}';
`}

// version is the format that this build writes.
var version = len(migrations)

// migrate brings the format up to date. It is part of a commit, so only the
// queue's owner migrates, a crash leaves one format or the other, and a full
// disk does not keep an older ledger from being read.
func (l *Ledger) migrate() error {
	for format := l.format; format < version; format++ {
		_, err := l.db.Exec(fmt.Sprintf("%s PRAGMA user_version=%d", migrations[format], format+1))
		if err != nil {
			return err
		}
	}
	return nil
}

// column names a column of format 2, or the value that stands for it in a ledger of format 1.
func (l *Ledger) column(name, otherwise string) string {
	if l.format < 2 {
		return otherwise
	}
	return name
}
