package ledger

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
ALTER TABLE tasks ADD COLUMN key TEXT NOT NULL DEFAULT '';
CREATE INDEX tasks_by_key ON tasks (key) WHERE key != '';
ALTER TABLE attempts ADD COLUMN facts BLOB NOT NULL DEFAULT '{}';
`}

// version is the format that this build writes.
var version = len(migrations)
