package results

import (
	"fmt"
	"slices"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// tasksIn names some tasks, as "task 3" or "tasks 1-8,12".
func tasksIn(ids []int64) string {
	if len(ids) == 1 {
		return fmt.Sprint("task ", ids[0])
	}
	return "tasks " + text.Clip(text.Ranges(slices.Sorted(slices.Values(ids))), 60)
}

// divergedNote tells of the runs in which a metric ended as NaN or infinite, whether or not it has a column.
func divergedNote(runs []Row, metrics []string) []string {
	var ids []int64
	diverged := map[string]bool{}
	for _, run := range runs {
		for name, value := range run.Values {
			if !isFinite(value) {
				diverged[name] = true
				ids = append(ids, run.IDs...)
			}
		}
	}
	if len(ids) == 0 {
		return nil
	}

	which := slices.DeleteFunc(slices.Clone(metrics), func(name string) bool { return !diverged[name] })
	return []string{fmt.Sprintf("NaN or infinite in %s: %s", tasksIn(slices.Compact(ids)), Some(which, 5))}
}

// CodeNote says which of the tasks that have started ran which code, or is "" if all ran the same as far as is known.
func CodeNote(tasks []dispatch.TaskStatus) string {
	versions := versionsOf(tasks, func(t dispatch.TaskStatus) string { return t.Code })
	if len(versions) < 2 {
		// The first release recorded only the commit.
		older := slices.DeleteFunc(slices.Clone(tasks), func(t dispatch.TaskStatus) bool { return t.Code != "" })
		versions = versionsOf(older, func(t dispatch.TaskStatus) string { return t.Commit })
	}
	if len(versions) < 2 {
		return ""
	}
	return "these tasks ran different code: " + Some(versions, 4) + "; show --diff tells how"
}

// versionsOf returns, for each version that some task ran, words such as "1a2b3c4 (tasks 1-8)".
func versionsOf(tasks []dispatch.TaskStatus, version func(dispatch.TaskStatus) string) []string {
	var versions []string
	ranBy := map[string][]int64{}
	for _, t := range tasks {
		v := version(t)
		if v == "" || !hasStarted(t) {
			continue
		}
		if ranBy[v] == nil {
			versions = append(versions, v)
		}
		ranBy[v] = append(ranBy[v], *t.ID)
	}

	for i, v := range versions {
		versions[i] = fmt.Sprintf("%.7s (%s)", v, tasksIn(ranBy[v]))
	}
	return versions
}
