package ledger

import (
	"errors"
	"io"
	"os"
)

// Detach replaces the files of a closed ledger by copies. A host that is gone may
// have left locks on the old ones, and should it come back, its writes go there.
func Detach(path string) error {
	for _, file := range []string{path + "-journal", path} {
		err := replaceByCopy(file)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func replaceByCopy(path string) error {
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()

	fresh, err := os.OpenFile(path+".copy", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(fresh, old)
	err = errors.Join(err, fresh.Sync(), fresh.Close())
	if err != nil {
		os.Remove(fresh.Name())
		return err
	}
	old.Close() // before the rename: NFS would keep an open file under another name
	return os.Rename(fresh.Name(), path)
}
