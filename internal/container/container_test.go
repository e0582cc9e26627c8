package container

import (
	"os"
	"strings"
	"testing"
)

func TestInheritedContainersBelongToAnotherTask(t *testing.T) {
	name, outer, _ := strings.Cut(Variable(NewLabel(), []string{"docker"}), "=")
	t.Setenv(name, outer)
	if Any(os.Environ()) {
		t.Error("a command within a task would stop that task's containers")
	}
	if !Any(append(os.Environ(), Variable(NewLabel(), []string{"docker"}))) {
		t.Error("its own containers are not found")
	}
}
