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
	result, rest := quote(bytes.TrimRight(h.kept, "\r\n"))
	return result, h.cut || len(rest) > 0
}

// quote makes a JSON string of as much text as fits a result. It goes piece by piece, because escapes can make
// text six times as long.
func quote(text []byte) (quoted json.RawMessage, rest []byte) {
	quoted = append(make([]byte, 0, len(text)+2), '"')
	for len(text) > 0 {
		n := min(len(text), 1024)
		for stop := n + utf8.UTFMax; n < min(stop, len(text)) && !utf8.RuneStart(text[n]); {
			n++
		}
		piece, _ := json.Marshal(string(text[:n])) // a string always encodes
		if len(quoted)+len(piece)-1 > warren.MaxPayloadBytes {
			break
		}
		quoted, text = append(quoted, piece[1:len(piece)-1]...), text[n:]
	}
	return append(quoted, '"'), text
}

// tail keeps the end of a stream.
type tail struct{ kept []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p[max(0, len(p)-tailBytes):]...)
	t.kept = t.kept[:copy(t.kept, t.kept[max(0, len(t.kept)-tailBytes):])]
	return len(p), nil
}

func (t *tail) text() string { return string(bytes.TrimSpace(t.kept)) }
