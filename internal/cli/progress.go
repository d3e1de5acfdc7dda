//go:build unix

package cli

import (
	"os"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progressBar draws on standard error if that is a terminal: a bar while the total is known, and else a spinner.
type progressBar struct {
	visible bool
	bar     *progressbar.ProgressBar
	total   int64
}

func newProgressBar() *progressBar {
	return &progressBar{visible: term.IsTerminal(int(os.Stderr.Fd()))}
}

func (p *progressBar) show(text string, done, total int64) {
	if !p.visible {
		return
	}
	if total <= 0 || done > total {
		total = -1
	}
	if p.bar == nil || total != p.total || p.bar.IsFinished() {
		p.clear()
		p.total, p.bar = total, progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetWidth(20), progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	}
	p.bar.Describe(text)
	_ = p.bar.Set64(max(done, 0)) // a bar that cannot be drawn is no reason to stop
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
