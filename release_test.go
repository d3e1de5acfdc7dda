//go:build unix

package warren_test

import (
	"encoding/json"
	"maps"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestAnApplicationLinksNoCommandLineServerOrExporter(t *testing.T) {
	t.Parallel()
	unwanted := []string{
		"spf13/", "progressbar", "go-toml", "/internal/cli", "/internal/command", "/internal/devstack",
		"net/http", "huma", "html/template", "/internal/server", "prometheus", "opentelemetry",
	}
	linked := func(pkg string) string {
		list, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		return string(list)
	}
	library, binary := linked("."), linked("./cmd/worker")
	for _, name := range unwanted {
		assert.NotContains(t, library, name)
		assert.Contains(t, binary, name, "or else this name no longer stands for anything")
	}
}

func TestARequestsFieldsHaveTheSameNamesAtEveryDoor(t *testing.T) {
	b := newBed(t)
	encoded, err := json.Marshal(warren.Request{
		Kind: "a", Args: []byte("1"), Queue: "a", Key: "a", Latest: true, Priority: 1, Delay: 1, NotBefore: time.Now(), MaxRetries: new(1),
		Timeout: 1, Metadata: []byte("{}"), IdempotencyKey: "a", Batch: "a", After: []int64{1},
	})
	require.NoError(t, err)
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(encoded, &members))
	names := slices.Collect(maps.Keys(members))

	for _, function := range []string{"warren.enqueue", "warren.try_enqueue"} {
		assert.ElementsMatch(t, names, testbed.Value[[]string](b, "select proargnames from pg_proc where oid = $1::text::regproc", function))
	}
	require.Zero(t, b.Produce(".", nil, "enqueue", "--help").Wait())
	for _, name := range names {
		_, inGo := reflect.TypeFor[warren.Request]().FieldByNameFunc(func(field string) bool { return sameName(field, name) })
		assert.True(t, inGo, name)
		if name != "kind" && name != "args" {
			assert.Regexp(t, " --"+strings.ReplaceAll(name, "_", "-")+`[ \[]`, b.Log.String())
		}
	}
}

func TestAJobsFieldsHaveTheSameNamesInGoJSONAndSQL(t *testing.T) {
	b := newBed(t)
	var names []string
	for field := range reflect.TypeFor[warren.Job]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		assert.True(t, sameName(field.Name, name), name)
		names = append(names, name)
	}
	columns := testbed.Value[[]string](b, "select array_agg(attname) from pg_attribute where attrelid = 'warren.jobs'::regclass")
	assert.ElementsMatch(t, names, append(columns, "current", "duplicate"))
}

func sameName(inGo, elsewhere string) bool {
	return strings.EqualFold(inGo, strings.ReplaceAll(elsewhere, "_", ""))
}
