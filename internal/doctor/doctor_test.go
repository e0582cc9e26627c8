package doctor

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
		if got := examineLogout(root, units); got.Verdict != Wrong || !strings.Contains(got.Detail, step.advice) {
			t.Fatalf("without %s: got %v, want %q", step.leaves, got, step.advice)
		}
		create(t, step.leaves, "")
	}
	if got := examineLogout(root, units); got.Verdict != Fine {
		t.Errorf("with all advice followed: %v", got)
	}
}

func TestDoctorChecksTheVersionOfBash(t *testing.T) {
	if got := examineBash(); got.Verdict != Fine {
		t.Errorf("the bash that runs these tests: %v", got)
	}
	for version, want := range map[string]string{
		"3.2.57(1)-release": Wrong, "4.1.2(1)-release": Wrong, "": Wrong,
		"4.2.46(2)-release": Fine, "5.0.17(1)-release": Fine,
	} {
		dir := t.TempDir()
		create(t, dir+"/bash", "#!/bin/sh\necho '"+version+"'\n")
		t.Setenv("PATH", dir)
		if got := examineBash(); got.Verdict != want {
			t.Errorf("%q: got %v, want %s", version, got, want)
		}
	}
}

func TestLogoutSettings(t *testing.T) {
	const main, dropIn = "etc/systemd/logind.conf", "usr/lib/systemd/logind.conf.d/10-site.conf"
	const kill = "[Login]\nKillExcludeUsers=\nKillUserProcesses=yes\n"
	for name, c := range map[string]struct {
		files map[string]string
		want  string
	}{
		"no logind":        {nil, Fine},
		"commented out":    {map[string]string{main: "KillExcludeUsers=\n#KillUserProcesses=yes\n"}, Fine},
		"kills":            {map[string]string{main: kill}, Wrong},
		"a drop-in wins":   {map[string]string{main: kill, dropIn: "KillUserProcesses=no\n"}, Fine},
		"user is excluded": {map[string]string{main: kill + "KillExcludeUsers=" + text.User(os.Getuid())}, Fine},
		"only others":      {map[string]string{main: kill + "KillOnlyUsers=someone-else"}, Fine},
	} {
		root := t.TempDir()
		for file, content := range c.files {
			path := filepath.Join(root, file)
			if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
				t.Fatal("cannot write", path)
			}
		}
		if got := examineLogout(root, filepath.Join(root, "units")); got.Verdict != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
