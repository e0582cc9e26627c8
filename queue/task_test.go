package queue

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/task"
)

// wrap and unwrap are sound only while this holds.
func TestTheWrapperHasTheLayoutOfATask(t *testing.T) {
	outer, inner := reflect.TypeFor[Task](), reflect.TypeFor[task.Task]()
	if outer.NumField() != inner.NumField() || outer.Size() != inner.Size() {
		t.Fatal("queue.Task and task.Task differ in their number of fields, or in size")
	}
	for i := range outer.NumField() {
		a, b := outer.Field(i), inner.Field(i)
		if a.Name == "private" && a.Type.NumField() == 1 {
			a.Name = "Details"
			a.Type = a.Type.Field(0).Type
		}
		if a.Name != b.Name || a.Offset != b.Offset || a.Type.Kind() != b.Type.Kind() || !a.Type.ConvertibleTo(b.Type) {
			t.Errorf("field %d is %s %s in queue.Task, and %s %s in task.Task", i, a.Name, a.Type, b.Name, b.Type)
		}
	}
}

func TestSetupCanBeStoredApart(t *testing.T) {
	chain := &task.Setup{Above: &task.Setup{Code: "cd x"}, Code: "A=1"}
	whole := &Task{ID: 3, Command: "train", Options: NewOptions()}
	task.DetailsOf(whole).Setup = chain
	data, err := task.MarshalWithoutSetup(whole)
	if err != nil || strings.Contains(string(data), "cd x") {
		t.Fatalf("stored as %s (%v)", data, err)
	}
	back := new(Task)
	if err := json.Unmarshal(data, back); err != nil {
		t.Fatal(err)
	}
	task.DetailsOf(back).Setup = chain
	if !reflect.DeepEqual(back, whole) || !slices.Equal(whole.Setup(), []string{"cd x", "A=1"}) {
		t.Errorf("%+v came back as %+v", *whole, *back)
	}
}
