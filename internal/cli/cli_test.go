package cli

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"gpuqueue/dispatch"
	"gpuqueue/internal/dev/testgpu"
)

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryCommandHasAScript(t *testing.T) {
	for _, c := range Command().Commands() {
		script := c.Name()
		if shared := map[string]string{"resume": "pause", "help": "usage"}[script]; shared != "" {
			script = shared
		}
		if !strings.Contains(read(t, "testdata/"+script+".txtar"), "gpuqueue "+c.Name()) {
			t.Errorf("%s.txtar does not run %s", script, c.Name())
		}
	}
}

func TestEveryExampleIsRun(t *testing.T) {
	script := read(t, "testdata/examples.txtar")
	files, err := os.ReadDir("../../examples")
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range files {
		if f.Name() != "examples.go" && !regexp.MustCompile(`\$EXAMPLES/`+regexp.QuoteMeta(f.Name())+`\s`).MatchString(script) {
			t.Errorf("examples/%s is not run; add it to testdata/examples.txtar", f.Name())
		}
	}
}

func mentions(page, flag string) bool {
	return regexp.MustCompile(`--` + flag + `[^a-z-]`).MatchString(page)
}

func TestDocsHaveEverySettingWithItsDefault(t *testing.T) {
	page, settings := read(t, "../../docs/configuration.md"), newSettings().flags
	rows := map[string]string{}
	for _, m := range regexp.MustCompile("(?m)^\\| `--([a-z-]+)[^|]*\\|([^|]*)\\|").FindAllStringSubmatch(page, -1) {
		rows[m[1]] = strings.Trim(m[2], " `")
		if settings.Lookup(m[1]) == nil {
			t.Errorf("configuration.md has --%s, which is no setting", m[1])
		}
	}
	settings.VisitAll(func(f *pflag.Flag) {
		want := strings.Trim(strings.Replace(f.DefValue, "false", "off", 1), "[]")
		if got, ok := rows[f.Name]; !ok {
			t.Errorf("configuration.md lacks --%s", f.Name)
		} else if want != "" && got != want {
			t.Errorf("configuration.md gives --%s the default %q, not %q", f.Name, got, want)
		}
		if Command().Flags().Lookup(f.Name) == nil {
			t.Errorf("the runner does not take --%s", f.Name)
		}
	})
}

func TestDocsHaveEveryCommandFlagAndField(t *testing.T) {
	page := read(t, "../../docs/commands.md")
	section := func(title string) string {
		return regexp.MustCompile(`(?s)\n##+ [^\n]*` + title + `.*?(\n##|$)`).FindString(page)
	}
	shared, settings := section("Choosing tasks")+section("For programs"), newSettings().flags
	for _, c := range Command().Commands() {
		own := section("`" + c.Name() + "[` ]")
		if own == "" {
			t.Errorf("commands.md has no heading for %s", c.Name())
		}
		c.Flags().VisitAll(func(f *pflag.Flag) {
			// A task option may share its name with a setting, but not its usage.
			if setting := settings.Lookup(f.Name); !f.Hidden && (setting == nil || setting.Usage != f.Usage) && !mentions(own+shared, f.Name) {
				t.Errorf("commands.md lacks --%s under %s", f.Name, c.Name())
			}
		})
	}
	fields := section("JSON")
	for _, record := range []any{dispatch.TaskStatus{}, gpuRecord{}, processRecord{}, claimRecord{}} {
		for field := range reflect.TypeOf(record).Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "-" && !strings.Contains(fields, "`"+name+"`") {
				t.Errorf("commands.md lacks the JSON field %s", name)
			}
		}
	}
}

func TestUserWithNoPasswdEntry(t *testing.T) {
	const uid = 54321
	m := testgpu.New(t, 1)
	self, err := os.Executable()
	program, caps := filepath.Join(m.Dir, "gpuqueue"), filepath.Join(m.Dir, "etc.yaml")
	if err != nil || os.WriteFile(program, []byte(read(t, self)), 0o755) != nil || os.WriteFile(caps, []byte("caps: {54321: 1}"), 0o644) != nil {
		t.Fatal("cannot copy the program", err)
	}
	for _, step := range []struct{ args, want string }{
		{"add -- gpuqueue gpus", "1\n"},
		{"--exit-when-empty", "at most 1 at once"},
		{"logs 1", "54321 task 1"},
	} {
		cmd := m.Command(program, strings.Fields(step.args)...)
		m.As(uid, cmd)
		cmd.Env = append(cmd.Env, "MACHINE_CONFIG="+caps, "PATH="+m.Dir+":/usr/bin:/bin")
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), step.want) {
			t.Fatalf("gpuqueue %s: %v, want %q in:\n%s", step.args, err, step.want, out)
		}
	}
}

func TestHostIsTheShortName(t *testing.T) {
	if got := withHost("{host}/queue-{host}.txt", "gpu1.lab.example"); got != "gpu1/queue-gpu1.txt" {
		t.Errorf("got %q", got)
	}
}
