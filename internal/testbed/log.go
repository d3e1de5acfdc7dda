//go:build unix

package testbed

import (
	"strings"
	"sync"
	"testing"
)

// Log collects what Warren logs, and shows it if the test fails.
type Log struct {
	mu   sync.Mutex
	text strings.Builder
}

// NewLog returns a Log that also fails the test if a line ever had to be repaired.
func NewLog(t testing.TB) *Log {
	log := &Log{}
	t.Cleanup(func() {
		text := log.String()
		if strings.Contains(text, "parked behind nothing") {
			t.Error("a wake-up was lost")
		}
		if t.Failed() {
			t.Log("the log ends:\n" + text[max(0, len(text)-6000):])
		}
	})
	return log
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Logged waits for a text to appear in the log.
func (b *Bed) Logged(text string) {
	b.T.Helper()
	b.Until("the log has "+text, func() bool { return strings.Contains(b.Log.String(), text) })
}
