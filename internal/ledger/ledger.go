// Package ledger is a queue's memory: a SQLite database of the tasks that have
// left the file, their attempts, and the queue package's checkpoint.
//
// A Batch is one synced transaction. Only the holder of the queue's lock writes.
// The format's version is SQLite's user_version.
package ledger

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrDamaged marks a ledger that SQLite cannot make sense of.
var ErrDamaged = errors.New("the ledger is damaged")

// A Ledger is an open database. It is not safe for use by several goroutines.
type Ledger struct {
	db         *sql.DB
	format     int // on disk, which the first commit brings up to date
	statements map[string]*sql.Stmt
	lock       *os.File // nil unless this is the owner's on a shared file system; see network.go
}

// Options say how a ledger is opened.
type Options struct {
	Network  bool // the file system is shared, so WAL's shared memory cannot be trusted
	ReadOnly bool
	Verify   bool // read every page first
	InMemory bool // an empty ledger that is kept nowhere
	// Untouched, with ReadOnly, takes no lock and makes no file beside the ledger. The last commits may be missed.
	Untouched bool
}

// Open opens the ledger at path, and creates it unless ReadOnly is set.
func Open(path string, o Options) (*Ledger, error) {
	l, err := open(path, o)
	// On a full disk WAL's index cannot be made. A connection that excludes all others keeps it in memory.
	if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE {
		return open(path, o, "locking_mode(EXCLUSIVE)")
	}
	return l, err
}

func open(path string, o Options, pragmas ...string) (*Ledger, error) {
	query := url.Values{"_pragma": append(pragmas, fmt.Sprintf("busy_timeout(%d)", patience.Milliseconds()))}
	locksForItself := o.Network && !o.ReadOnly && !o.InMemory
	if locksForItself {
		query.Set("vfs", ownerVFS)
		query.Add("_pragma", "locking_mode(EXCLUSIVE)")
	}
	if o.ReadOnly {
		query.Set("mode", "ro")
	}
	if o.Untouched {
		query.Set("immutable", "1")
	}
	if o.InMemory {
		query.Set("mode", "memory")
	}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	l := &Ledger{db: db, statements: map[string]*sql.Stmt{}}
	if locksForItself {
		l.lock, err = openLock(path)
	}
	if err == nil {
		err = l.setUp(o)
	}
	if err != nil {
		l.Close()
		return nil, classify(err)
	}
	return l, nil
}

func (l *Ledger) setUp(o Options) error {
	// The first read rolls back a commit that was cut short.
	err := alone(l.lock, func() error { return l.db.QueryRow("PRAGMA user_version").Scan(&l.format) })
	if err != nil {
		return err
	}
	if l.format > version {
		return fmt.Errorf("it has format %d and this gpuqueue reads format %d; use the newer gpuqueue that wrote it", l.format, version)
	}
	if o.Verify {
		var verdict string
		if err := l.db.QueryRow("PRAGMA quick_check(1)").Scan(&verdict); err != nil {
			return err
		}
		if verdict != "ok" {
			return fmt.Errorf("%w (%s)", ErrDamaged, verdict)
		}
	}
	if o.ReadOnly {
		return nil
	}
	journal := "WAL"
	if o.Network {
		journal = "TRUNCATE"
	}
	// A short log is soon written over in place, which syncs faster than one that grows.
	err = alone(l.lock, func() error {
		_, err := l.db.Exec("PRAGMA journal_mode=" + journal + "; PRAGMA synchronous=FULL; PRAGMA wal_autocheckpoint=200; PRAGMA journal_size_limit=4194304")
		return err
	})
	if err == nil && l.format == 0 {
		err = l.Commit(new(Batch)) // which makes the tables
	}
	return err
}

// classify marks the errors that mean damage.
func classify(err error) error {
	var e *sqlite.Error
	if errors.As(err, &e) && (e.Code()&0xff == sqlite3.SQLITE_CORRUPT || e.Code()&0xff == sqlite3.SQLITE_NOTADB) {
		return fmt.Errorf("%w (%w)", ErrDamaged, err)
	}
	return err
}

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

// Close closes the database.
func (l *Ledger) Close() error {
	if l.lock != nil {
		defer l.lock.Close()
	}
	return l.db.Close()
}

// prepare compiles a statement, once. Values are never part of its text, so there are few.
func (l *Ledger) prepare(query string) (*sql.Stmt, error) {
	if statement := l.statements[query]; statement != nil {
		return statement, nil
	}
	statement, err := l.db.Prepare(query)
	if err == nil {
		l.statements[query] = statement
	}
	return statement, err
}

func (l *Ledger) exec(query string, args ...any) error {
	_, err := l.change(query, args...)
	return err
}

// change runs a statement, and returns how many rows it changed.
func (l *Ledger) change(query string, args ...any) (int64, error) {
	statement, err := l.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := statement.Exec(args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// each calls visit for every row of a query. visit must not use the ledger.
func (l *Ledger) each(query string, args []any, visit func(*sql.Rows) error) error {
	statement, err := l.prepare(query)
	if err != nil {
		return classify(err)
	}
	rows, err := statement.Query(args...)
	if err != nil {
		return classify(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return classify(rows.Err())
}

// Scan visits the records whose keys are at least from and less than to, in order.
func (l *Ledger) Scan(from, to string, visit func(key string, value []byte) error) error {
	return l.each("SELECT key, value FROM records WHERE key >= ? AND key < ? ORDER BY key", []any{from, to}, func(rows *sql.Rows) error {
		var key string
		var value []byte
		if err := rows.Scan(&key, &value); err != nil {
			return err
		}
		return visit(key, value)
	})
}
