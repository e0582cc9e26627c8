package logs

import (
	"regexp"
	"slices"
	"strings"
)

// This file finds the cause of a failure in what the task printed.

// lastLines bounds the search to the end of an attempt's output: TensorFlow prints such lines and carries on.
const lastLines = 200

// anyOf matches any of some patterns in a line of lower case.
func anyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

// mentions spares most lines the patterns, which are slow enough to delay the next start.
func mentions(line string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) })
}

// outOfMemory is how frameworks say that memory ran out.
var outOfMemory = anyOf(
	`out[ _-]of[ _-]memory`, `outofmemoryerror`, `oom when allocating`,
	`cudaerrormemoryallocation`, `failed to cuda(calloc|malloc| calloc| malloc)`, `cudamalloc\w* failed`,
	`cu[a-z]+_status_alloc_failed`, `cufft_alloc_failed`, `device_allocation_failed`,
	`cublas_status_not_initialized`, // cuBLAS found no room for its handle
	`resource[_ ]?exhausted.*failed to allocate`,
	// vLLM and SGLang size their caches by what is free.
	`is less than desired gpu memory utilization`, `no available memory for the cache blocks`,
	`error in memory profiling`, `not enough memory\. please try to increase --mem-fraction-static`,
)

// hostMemory marks a line as being about memory that is not the GPU's.
var hostMemory = anyOf(`defaultcpuallocator`, `killed process`, `oom[-_ ]kill`, `pinned host`, `java\.lang\.`, `ray\.exceptions\.outofmemory`)

// RanOutOfMemory reports whether the last attempt's output ends with a GPU's memory running out.
func RanOutOfMemory(log string) bool {
	return slices.ContainsFunc(tail(log, lastLines), saysOutOfMemory)
}

func saysOutOfMemory(line string) bool {
	line = strings.ToLower(line)
	return mentions(line, "memory", "alloc", "cublas") && outOfMemory.MatchString(line) && !hostMemory.MatchString(line)
}

// xid matches "Xid 79", and the kernel's "Xid (PCI:0000:3b:00): 79".
func xid(number string) string {
	return `\bxid\b *(\([^)]*\))?[ :=#]*((error|code)[ :=#]*)?` + number + `\b`
}

// hardwareErrors is a closed list. An illegal access or a failed launch is not on it, since a script can cause those.
var hardwareErrors = []struct {
	name    string
	pattern *regexp.Regexp
}{
	{"uncorrectable ECC error", anyOf(`(uncorrectable|double[- ]bit|contained) ecc error\b`, `error_?ecc_?uncorrectable\b`, `ecc uncorrectable error\b`)},
	{"fallen off the bus", anyOf(`(fallen|fell) off the bus`, `gpu[ _]?is[ _]?lost\b`)},
	{"Xid 48", anyOf(xid("48"))},
	{"Xid 79", anyOf(xid("79"))},
	{"Xid 94", anyOf(xid("94"))},
	{"Xid 95", anyOf(xid("95"))},
}

// allClear marks a line as a health check's, which names an error to say that there is none.
var allClear = anyOf(`\b(no|0) (uncorrectable|double[- ]bit|xid)`, `ecc error( count)? *[:=] *(0|none|n/a)( |,|$)`)

// HardwareError names the hardware error with which the last attempt's output ends, or returns "".
func HardwareError(log string) string {
	for _, line := range slices.Backward(tail(log, lastLines)) {
		if name := hardwareErrorIn(line); name != "" {
			return name
		}
	}
	return ""
}

func hardwareErrorIn(line string) string {
	line = strings.ToLower(line)
	if !mentions(line, "ecc", "bus", "lost", "xid") {
		return ""
	}
	for _, e := range hardwareErrors {
		if e.pattern.MatchString(line) && !allClear.MatchString(line) {
			return e.name
		}
	}
	return ""
}
