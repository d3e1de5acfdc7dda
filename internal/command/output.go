//go:build unix

package command

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"github.com/warrenjobs/warren"
)

const tailBytes = 4 << 10

// head keeps as much of the start of a stream as fits a result, and swallows the rest.
type head struct {
	kept []byte
	cut  bool
}

func (h *head) Write(p []byte) (int, error) {
	room := warren.MaxPayloadBytes - len(h.kept)
	h.kept, h.cut = append(h.kept, p[:min(len(p), room)]...), h.cut || len(p) > room
	return len(p), nil
}

// result is the output if that is JSON, and otherwise the output as a JSON string. It is nil for none.
func (h *head) result() (result json.RawMessage, cut bool) {
	if trimmed := bytes.TrimSpace(h.kept); len(trimmed) == 0 {
		return nil, h.cut
	} else if !h.cut && utf8.Valid(trimmed) && json.Valid(trimmed) {
		return trimmed, false
	}
	text := bytes.TrimRight(h.kept, "\r\n")
	for cut = h.cut; ; cut = true {
		result, _ = json.Marshal(string(text)) // a string always encodes
		if len(result) <= warren.MaxPayloadBytes {
			return result, cut
		}
		text = text[:int64(len(text))*warren.MaxPayloadBytes/int64(len(result))] // escapes make it longer
	}
}

// tail keeps the end of a stream.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p[max(0, len(p)-tailBytes):]...)
	t.kept = t.kept[:copy(t.kept, t.kept[max(0, len(t.kept)-tailBytes):])]
	return len(p), nil
}

func (t *tail) text() string { return string(bytes.TrimSpace(t.kept)) }
