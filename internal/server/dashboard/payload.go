package dashboard

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/warrenjobs/warren"
)

const (
	maxShownBytes = 16 << 10
	// Indenting grows a text by the square of its depth, so JSON past these limits is shown as it is stored.
	maxIndentedBytes, maxIndentedDepth = 64 << 10, 32
)

// payload is the start of a job's args, result or metadata.
type payload struct {
	Name, Text string
	Bytes      int
	Cut        bool
}

func payloads(job warren.Job) (shown []payload) {
	for _, name := range []string{"args", "result", "metadata"} {
		if raw := part(job, name); len(raw) > 0 {
			text := indented(raw)
			shown = append(shown, payload{name, clip(text, maxShownBytes), len(raw), len(text) > maxShownBytes})
		}
	}
	return shown
}

// part is empty if the job has none by that name.
func part(job warren.Job, name string) json.RawMessage {
	switch name {
	case "args":
		return job.Args
	case "result":
		return job.Result
	case "metadata":
		return job.Metadata
	case "messages":
		encoded, _ := json.Marshal(job.Messages) // they are only strings
		return encoded
	}
	return nil
}

// indented changes nothing but white space: numbers keep their digits, and members their order.
func indented(raw json.RawMessage) string {
	var text bytes.Buffer
	if len(raw) > maxIndentedBytes || depth(raw) > maxIndentedDepth || json.Indent(&text, raw, "", "  ") != nil {
		return string(raw[:min(len(raw), maxIndentedBytes)])
	}
	return text.String()
}

func depth(raw json.RawMessage) (deepest int) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	for level := 0; ; deepest = max(deepest, level) {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('['), token == json.Delim('{'):
			level++
		case token == json.Delim(']'), token == json.Delim('}'):
			level--
		}
	}
}

func (d *Dashboard) download(v *visit) {
	id, _ := parseID(v.r.PathValue("id")) // no job has a bad one
	job, err := d.client.Job(v.r.Context(), id)
	name := v.r.PathValue("part")
	switch raw := part(job, name); {
	case errors.Is(err, warren.ErrNotFound), err == nil && len(raw) == 0:
		v.notFound()
	case err != nil:
		v.fail(err, "Try again in a moment.")
	default:
		v.w.Header().Set("Content-Type", "application/json")
		v.w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="job-%d-%s.json"`, id, name))
		_, _ = v.w.Write(raw) // the browser has gone
	}
}
