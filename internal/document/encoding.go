package document

import (
	"bytes"
	"strings"
	"unsafe"

	"golang.org/x/text/encoding/unicode"

	"gpuqueue/internal/taskfile"
)

const utf8BOM = "\uFEFF"

// IsUTF16 reports whether data begins with a UTF-16 byte order mark.
func IsUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
}

// Decode turns a file's bytes into text that is empty or ends in a newline.
// parse may be nil where the text is only searched. As with Transcode, data must not change afterwards.
func Decode(data []byte, parse taskfile.Parser) string { return withoutHoles(Transcode(data), parse) }

// Transcode gives UTF-8 whose lines all end in a newline. A file may be large and no
// task starts while it is copied, so the text shares data's memory: data must not change afterwards.
func Transcode(data []byte) string {
	if IsUTF16(data) {
		// What `echo >>` has added to such a file has no zero bytes, and is not UTF-16.
		end := len(data)
		if last := bytes.LastIndexByte(data, 0); last >= 0 && (last|1)+1 < end && data[end-1] == '\n' {
			end = (last | 1) + 1
		}
		text, _ := unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data[:end]) // bad input becomes U+FFFD
		return Terminated(string(text)) + Terminated(string(data[end:]))
	}
	text := strings.TrimPrefix(unsafe.String(unsafe.SliceData(data), len(data)), utf8BOM)
	if !strings.Contains(strings.TrimSuffix(text, "\n"), "\n") && strings.Contains(strings.TrimRight(text, "\r\n"), "\r") {
		text = strings.ReplaceAll(text, "\r", "\n") // lines that end in CR alone
	}
	return Terminated(text)
}
