package task

import (
	"bytes"
	"encoding/json"
	"strings"
)

// A ParamList is a task's parameters, in order. In JSON it is an object with its keys in that order.
type ParamList []Param

// Value returns the value of the parameter with a name.
func (l ParamList) Value(name string) (value string, has bool) {
	for _, p := range l {
		if p.Name == name {
			return p.Value, true
		}
	}
	return "", false
}

// String writes the list as "lr=1e-3 seed=2".
func (l ParamList) String() string {
	words := make([]string, len(l))
	for i, p := range l {
		words[i] = p.Name + "=" + p.Value
	}
	return strings.Join(words, " ")
}

// MarshalJSON writes an object, also for an empty list.
func (l ParamList) MarshalJSON() ([]byte, error) {
	members := make([]string, len(l))
	for i, p := range l {
		name, _ := json.Marshal(p.Name) // strings always encode
		value, _ := json.Marshal(p.Value)
		members[i] = string(name) + ":" + string(value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (l *ParamList) UnmarshalJSON(data []byte) error {
	*l = nil
	in := json.NewDecoder(bytes.NewReader(data))
	if _, err := in.Token(); err != nil { // the opening brace
		return err
	}
	for in.More() {
		key, err := in.Token()
		if err != nil {
			return err
		}
		var p Param
		p.Name, _ = key.(string)
		if err := in.Decode(&p.Value); err != nil {
			return err
		}
		*l = append(*l, p)
	}
	return nil
}
