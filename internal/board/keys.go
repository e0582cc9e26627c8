package board

import "slices"

// A keyIndex has the tasks of the board by their key. It may also hold some that have ended.
type keyIndex map[string][]*Task

func (index *keyIndex) add(t *Task) {
	if t.Def.Key == "" {
		return
	}
	if *index == nil {
		*index = keyIndex{}
	}
	(*index)[t.Def.Key] = append((*index)[t.Def.Key], t)
}

// trim forgets the first tasks under a key, as far as they have left the board.
func (index keyIndex) trim(key string, b *Board) {
	first := slices.IndexFunc(index[key], b.Has)
	if first < 0 {
		delete(index, key)
		return
	}
	index[key] = index[key][first:]
}
