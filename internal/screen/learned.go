package screen

import (
	"fmt"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// mostLearned is how many kinds a listing tells of.
const mostLearned = 5

// learnedNotes has a sentence for each kind among the unfinished tasks with vram=auto.
func learnedNotes(tasks []dispatch.TaskStatus) (notes []string) {
	var lessons []string
	ids := map[string][]int64{}
	for _, t := range tasks {
		if t.Learned == "" || t.State != dispatch.Running && t.State != dispatch.Waiting {
			continue
		}
		if ids[t.Learned] == nil {
			lessons = append(lessons, t.Learned)
		}
		ids[t.Learned] = append(ids[t.Learned], *t.ID)
	}

	for i, lesson := range lessons {
		if i == mostLearned {
			return append(notes, "`gpuqueue show` says what was learned of the other tasks with vram=auto")
		}
		noun := "tasks"
		if len(ids[lesson]) == 1 {
			noun = "task"
		}
		notes = append(notes, fmt.Sprintf("%s %s (vram=auto): %s", noun, text.Clip(text.Ranges(ids[lesson]), 40), lesson))
	}
	return notes
}
