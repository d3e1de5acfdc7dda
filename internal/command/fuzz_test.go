//go:build unix

package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzHandlersFile(f *testing.F) {
	f.Add("[kinds.a]\ncommand = ['true']\ntimeout = '1s'\nmax_retries = 1\nenv = { A = 'b' }")
	f.Add("\uFEFFkinds = { a = { command = [''] } }")
	f.Fuzz(func(t *testing.T, content string) {
		file, err := parse(strings.NewReader(content))
		if err != nil {
			return
		}
		for _, kind := range file.Kinds {
			if kind.check(".") == nil {
				require.NotEmpty(t, kind.Command[0])
			}
		}
	})
}

func FuzzReport(f *testing.F) {
	for _, seed := range []string{`{"snooze":"30s"}`, `{"snooze":"-1s"}`, `{"snooze":3}`, `{} {}`, `{}]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if r, err := parseReport(line); err == nil {
			require.True(t, json.Valid(line))
			require.True(t, r.Snooze == nil || r.Snooze.Duration >= 0)
		}
	})
}

func FuzzOutput(f *testing.F) {
	for _, seed := range []string{`{"a":1}`, "text\n", "\xff\x00", "x" + strings.Repeat("é€😀", 400), "\u00a01"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		var h head
		var end tail
		for _, half := range [][]byte{output[:len(output)/2], output[len(output)/2:]} {
			_, _ = h.Write(half)
			_, _ = end.Write(half)
		}
		require.Equal(t, string(output[max(0, len(output)-tailBytes):]), string(end.kept))
		result, _ := h.result()
		if result == nil || bytes.Equal(result, bytes.TrimSpace(output)) {
			require.True(t, result == nil || json.Valid(result) && utf8.Valid(result))
			return
		}
		var text string
		require.NoError(t, json.Unmarshal(result, &text))
		require.Equal(t, string(bytes.Runes(bytes.TrimRight(output, "\r\n"))), text)
	})
}

// It only parses: nothing here sends a signal.
func FuzzOrder(f *testing.F) {
	for _, seed := range []string{"watch 42 true", "watch 1 true", "watch -5 false", "watch 4294967297 t", "forget 42", "alive -100 7500"} {
		f.Add(seed)
	}
	require.Equal(f, order{format: watchOrder, group: 42, keyed: true}, parseOrder(strings.TrimSpace(fmt.Sprintf(watchOrder, 42, true))))
	f.Fuzz(func(t *testing.T, line string) {
		if o := parseOrder(line); o.format == watchOrder {
			require.Greater(t, int32(o.group), int32(1))
		}
	})
}
