package testgpu

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
)

//go:embed testdata/nvml.c testdata/gpuwork.c testdata/state.h build.go
var sources embed.FS

// Library is the name that go-nvml loads.
const Library = "libnvidia-ml.so.1"

// Tools returns a directory that holds gpuwork, Library, and old/Library, which
// lacks what came after driver 470. It is built once for each user and each
// version of the sources, and needs gcc, go and a working directory in this module.
var Tools = sync.OnceValues(func() (string, error) {
	hash := sha256.New()
	for _, name := range []string{"testdata/nvml.c", "testdata/gpuwork.c", "testdata/state.h", "build.go"} {
		data, _ := sources.ReadFile(name)
		hash.Write(data)
	}
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("gpuqueue-testgpu-%d-%x", os.Geteuid(), hash.Sum(nil)[:6]))
	if built(dir) {
		return dir, nil
	}
	// Packages are tested side by side: each builds apart, and the first to rename wins.
	fresh, err := os.MkdirTemp("", "gpuqueue-testgpu-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(fresh)
	if err := build(fresh); err != nil {
		return "", fmt.Errorf("build the stand-in driver: %w", err)
	}
	if err := os.Rename(fresh, dir); err != nil && !built(dir) {
		return "", fmt.Errorf("%w; remove %s", err, dir)
	}
	return dir, nil
})

func built(dir string) bool {
	info, err := os.Lstat(dir)
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return false
	}
	_, err = os.Stat(filepath.Join(dir, "gpuwork"))
	return err == nil
}

func build(dir string) error {
	module, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml/pkg/nvml").Output()
	if err != nil {
		return fmt.Errorf("find go-nvml: %w", err)
	}
	include := strings.TrimSpace(string(module))
	header, err := os.ReadFile(filepath.Join(include, "nvml.h"))
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, sources); err != nil {
		return err
	}
	for name, old := range map[string]bool{"rest.c": false, "rest-old.c": true} {
		if err := os.WriteFile(filepath.Join(dir, name), stubs(header, old), 0o644); err != nil {
			return err
		}
	}
	library := []string{"gcc", "-O1", "-shared", "-fPIC", "-I" + include, "-Wl,-soname," + Library, "testdata/nvml.c"}
	for _, argv := range [][]string{
		{"mkdir", "old"},
		append(library, "rest.c", "-o", Library),
		append(library, "rest-old.c", "-DOLD_DRIVER", "-o", "old/"+Library),
		{"gcc", "-O1", "testdata/gpuwork.c", "-o", "gpuwork"},
		{"chmod", "-R", "a+rX", "."}, // tests act as other users too
	} {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
		}
	}
	return nil
}

// stubs makes each function that nvml.c leaves out answer NOT_SUPPORTED.
func stubs(header []byte, old bool) (c []byte) {
	tooNew := regexp.MustCompile(`RunningProcesses_v3|GetMemoryInfo_v2|GetFieldValues|GetNumaNodeId|GetDriverModel|GetTemperatureV$`)
	seen := map[string]bool{}
	for _, match := range regexp.MustCompile(`nvmlReturn_t\s+DECLDIR\s+(nvml\w+)`).FindAllSubmatch(header, -1) {
		if name := string(match[1]); !seen[name] && (!old || !tooNew.MatchString(name)) {
			seen[name] = true
			c = fmt.Appendf(c, "__attribute__((weak)) int %s(void) { return 3; }\n", name)
		}
	}
	return c
}
