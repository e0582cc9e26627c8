package queue

// Check reads a file as a new queue would, and changes nothing. The tasks are
// numbered from 1; a `wait` line is among them, with a negative ID.
func Check(path string, config Config) ([]*Task, []Note, error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, err
	}
	f, err := Open(Location{Path: path, given: path}, noRecords{}, config)
	if err != nil {
		return nil, nil, err
	}
	s := f.head.unstamp(text)
	if err := scriptRefusal(path, s.text); err != nil && !config.Split {
		return nil, nil, err
	}
	if err := f.readSave(s); err != nil {
		return nil, nil, placed(path, err)
	}
	f.splice(0, s.entries, 0)
	return f.Waiting(), f.change.Notes, nil
}

type noRecords struct{}

func (noRecords) Scan(string, string, func(string, []byte) error) error { return nil }
