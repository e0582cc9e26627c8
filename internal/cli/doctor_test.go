package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpuqueue/internal/text"
)

func create(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestLogoutAdviceShrinksAsItIsFollowed(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HOME", root)
	units := filepath.Join(root, "units")
	host, _ := os.Hostname()
	create(t, root+"/etc/systemd/logind.conf", "KillUserProcesses=yes\nKillExcludeUsers=\n")

	for _, step := range []struct{ advice, leaves string }{
		{"too; run `loginctl enable-linger`", root + "/var/lib/systemd/linger/" + text.User(os.Getuid())},
		{"too; copy examples/gpuqueue.service", units + "/gpuqueue.service"},
		{"too; run `systemctl --user enable", units + "/gpuqueue-on-elsewhere.service"},
		{"too; run `systemctl --user enable", units + "/default.target.wants/gpuqueue.service"},
		{"too; run `systemctl --user enable", units + "/gpuqueue-on-" + host + ".service"},
	} {
		if got := examineLogout(root, units); got.verdict != wrong || !strings.Contains(got.detail, step.advice) {
			t.Fatalf("without %s: got %v, want %q", step.leaves, got, step.advice)
		}
		create(t, step.leaves, "")
	}
	if got := examineLogout(root, units); got.verdict != fine {
		t.Errorf("with all advice followed: %v", got)
	}
}

func TestDoctorChecksTheVersionOfBash(t *testing.T) {
	if got := examineBash(); got.verdict != fine {
		t.Errorf("the bash that runs these tests: %v", got)
	}
	for version, want := range map[string]string{
		"3.2.57(1)-release": wrong, "4.1.2(1)-release": wrong, "": wrong,
		"4.2.46(2)-release": fine, "5.0.17(1)-release": fine,
	} {
		dir := t.TempDir()
		create(t, dir+"/bash", "#!/bin/sh\necho '"+version+"'\n")
		t.Setenv("PATH", dir)
		if got := examineBash(); got.verdict != want {
			t.Errorf("%q: got %v, want %s", version, got, want)
		}
	}
}

func TestHostIsTheShortName(t *testing.T) {
	if got := withHost("{host}/queue-{host}.txt", "gpu1.lab.example"); got != "gpu1/queue-gpu1.txt" {
		t.Errorf("got %q", got)
	}
}
