package queue

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/task"
)

// filled returns a T with a value in each exported field, so that a field which a wrapper forgets shows.
func filled[T any](t *testing.T) *T {
	value := new(T)
	for field, v := range reflect.ValueOf(value).Elem().Fields() {
		switch {
		case !field.IsExported():
		case v.CanInt():
			v.SetInt(int64(1 + field.Index[0]))
		case v.CanUint():
			v.SetUint(7)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		case v.Kind() == reflect.String:
			v.SetString(field.Name)
		case v.Kind() == reflect.Pointer:
			v.Set(reflect.New(field.Type.Elem()))
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(field.Type, 1, 1))
		case v.Kind() != reflect.Func && v.Kind() != reflect.Struct:
			t.Fatalf("%s is of a kind that this test cannot fill", field.Name)
		}
	}
	return value
}

func TestTheWrapperKeepsEveryField(t *testing.T) {
	inner := filled[task.Task](t)
	inner.Details = *filled[task.Details](t)
	if back := wrap(inner).unwrap(); !reflect.DeepEqual(back, inner) {
		t.Errorf("%+v came back as %+v", *inner, *back)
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
