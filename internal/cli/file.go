//go:build unix

package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sort"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

const maxLineBytes = warren.MaxPayloadBytes + 1<<20

// requestFile reads JSON Lines of requests, one at a time.
type requestFile struct {
	source io.Reader
	size   int64 // 0 if it is unknown
	batch  string
	bar    *progressBar
	gaps   []gap
	routes map[[2]string]bool // the first few pairs of kind and queue
}

// gap says that from this request on, so many blank lines lie before.
type gap struct{ request, blanks int }

func enqueueFile(cmd *cobra.Command, client *warren.Client, path, batch string) error {
	f := &requestFile{source: cmd.InOrStdin(), batch: batch, bar: newProgressBar(), routes: map[[2]string]bool{}}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("%w: %w", errUsage, err)
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil {
			f.size = info.Size()
		}
		f.source = file
	}
	all, err := client.EnqueueSeq(cmd.Context(), f.requests)
	f.bar.clear()
	if refused, ok := errors.AsType[*warren.RequestError](err); ok {
		return fmt.Errorf("line %d: %w; nothing was stored", f.lineOf(refused.Index), refused.Err)
	} else if err != nil {
		return err
	}

	out := bufio.NewWriter(cmd.OutOrStdout())
	encoder, asJSON := json.NewEncoder(out), wantsJSON(cmd)
	for _, enqueued := range all {
		if asJSON {
			_ = encoder.Encode(enqueued) // Flush reports what could not be written
		} else {
			fmt.Fprintln(out, enqueued.ID)
		}
	}
	for route := range f.routes {
		warnIfUnserved(cmd, client, route[0], route[1])
	}
	return out.Flush()
}

func (f *requestFile) requests(yield func(warren.Request, error) bool) {
	lines := bufio.NewScanner(asUTF8(f.source))
	lines.Buffer(nil, maxLineBytes)
	index, blanks, read := 0, 0, int64(0)
	refuse := func(err error) {
		yield(warren.Request{}, &warren.RequestError{Index: index, Err: fmt.Errorf("%w: %w", warren.ErrInvalidRequest, err)})
	}
	for lines.Scan() {
		read += int64(len(lines.Bytes())) + 1
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF"))) // files that were joined keep their marks
		if len(line) == 0 {
			blanks++
			f.noteGap(index, blanks)
			continue
		}
		var request warren.Request
		if err := json.Unmarshal(line, &request); err != nil {
			if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
				err = fmt.Errorf("each line must be one whole JSON object: %w", err)
			}
			refuse(err)
			return
		}
		if request.Batch = cmp.Or(request.Batch, f.batch); len(f.routes) < 20 {
			f.routes[[2]string{request.Kind, request.Queue}] = true
		}
		if !yield(request, nil) {
			return
		}
		if index++; index%5000 == 0 {
			f.bar.show(fmt.Sprintf("%d requests, KiB", index), read>>10, f.size>>10)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		refuse(errors.New("the line is past the limit of 9 MiB"))
	} else if lines.Err() != nil {
		yield(warren.Request{}, lines.Err())
	}
}

func (f *requestFile) noteGap(request, blanks int) {
	if n := len(f.gaps); n > 0 && f.gaps[n-1].request == request {
		f.gaps = f.gaps[:n-1]
	}
	f.gaps = append(f.gaps, gap{request, blanks})
}

func (f *requestFile) lineOf(request int) int {
	if n := sort.Search(len(f.gaps), func(i int) bool { return f.gaps[i].request > request }); n > 0 {
		return request + 1 + f.gaps[n-1].blanks
	}
	return request + 1
}
