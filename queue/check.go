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
	s := f.doc.Head.Unstamp(text)
	if err := scriptRefusal(path, s.Text); err != nil && !config.Split {
		return nil, nil, err
	}
	if err := f.doc.ParseSave(s); err != nil {
		return nil, nil, withPlace(path, err)
	}
	f.doc.Fill(s)
	return f.Waiting(), exportChange(f.doc.PopChange()).Notes, nil
}

type noRecords struct{}

func (noRecords) Scan(string, string, func(string, []byte) error) error { return nil }
