package ledger

import (
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"

	"gpuqueue/internal/task"
)

// Each set-up statement is stored once, with the key of the statement above it, and a
// task has the key of its last. Stored with each task, set-up between tasks would make
// the ledger grow with the square of their number. A key is a hash of the statement
// and the key above it, so equal chains meet however often the file is read anew.

func setupKey(above, code string) string {
	sum := sha256.Sum256([]byte(above + "\x00" + code))
	return hex.EncodeToString(sum[:12])
}

// writeSetup stores a chain, and returns its key. written has the chains that this commit has stored.
func (l *Ledger) writeSetup(last *task.Setup, written map[*task.Setup]string) (string, error) {
	var unwritten []*task.Setup // from the last upwards
	for s := last; s != nil && written[s] == ""; s = s.Above {
		unwritten = append(unwritten, s)
	}
	for _, s := range slices.Backward(unwritten) {
		written[s] = setupKey(written[s.Above], s.Code)
	}

	for _, s := range unwritten {
		added, err := l.change("INSERT OR IGNORE INTO setups VALUES (?,?,?)", written[s], written[s.Above], s.Code)
		if err != nil {
			return "", err
		}
		if added == 0 {
			break // all above it was stored with it
		}
	}
	return written[last], nil
}

// readSetup returns the chain with a key. read has the chains found so far, which tasks then share.
func (l *Ledger) readSetup(key string, read map[string]*task.Setup) (*task.Setup, error) {
	var below *task.Setup
	for next := key; next != ""; {
		s, known := read[next]
		above := ""
		if !known {
			s = new(task.Setup)
			err := l.each("SELECT above, code FROM setups WHERE key = ?", []any{next}, func(rows *sql.Rows) error {
				return rows.Scan(&above, &s.Code)
			})
			if err != nil {
				return nil, err
			}
			if setupKey(above, s.Code) != next {
				return nil, fmt.Errorf("%w (a set-up line is missing or changed)", ErrDamaged)
			}
			read[next] = s
		}
		if below != nil {
			below.Above = s
		}
		below = s
		next = above
	}
	return read[key], nil
}

// dropUnusedSetups drops the statements that no task's chain leads through.
const dropUnusedSetups = `
WITH RECURSIVE used(key) AS (
	SELECT setup FROM tasks
	UNION SELECT above FROM setups JOIN used USING (key))
DELETE FROM setups WHERE key NOT IN used`
