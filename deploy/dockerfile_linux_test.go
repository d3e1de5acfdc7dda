package deploy_test

import (
	"debug/elf"
	"encoding/json"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// The subtests share one build of the images.
func TestContainersAsPlainProcesses(t *testing.T) {
	t.Parallel()
	images := buildImages(t)
	for name, test := range map[string]func(*testing.T, map[string]image){
		"the images have static binaries and no root user": imagesHaveStaticBinariesAndNoRootUser,
		"the init adopts and reaps a handler's orphan":     initAdoptsAndReapsAnOrphan,
		"the example fails bad args for good":              exampleFailsBadArgsForGood,
		"the Compose services run a job in every mode":     composeServicesRunAJobInEveryMode,
		"the Kubernetes pods pass their probes and work":   podsPassTheirProbesAndWork,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, images)
		})
	}
}

func imagesHaveStaticBinariesAndNoRootUser(t *testing.T, images map[string]image) {
	assert.Equal(t, images["warren"], images[""], "the default target")
	for _, image := range []image{images["warren"], images["python-example"]} {
		assert.Regexp(t, `^[1-9]\d*:[1-9]\d*$`, image.user)
		for _, name := range []string{"warren-worker", "warren-producer"} {
			path := image.path("/usr/local/bin/" + name)
			assert.Equal(t, name+" version "+version+"\n", run(t, image.root, nil, path, "--version"))
			binary, err := elf.Open(path)
			require.NoError(t, err)
			for _, segment := range binary.Progs {
				assert.NotEqual(t, elf.PT_INTERP, segment.Type, "%s needs a dynamic loader", name)
			}
			require.NoError(t, binary.Close())
		}
	}
}

func initAdoptsAndReapsAnOrphan(t *testing.T, images map[string]image) {
	for _, image := range []image{images["warren"], images["python-example"]} {
		b := testbed.New(t, warren.ModePolling)
		id := b.Put(warren.Request{Kind: "abandon"})
		handlers := filepath.Join(b.HandlersDir(`[kinds.abandon]
			command = ["sh", "-c", '''
				orphan=$(sh -c 'sleep 60 >/dev/null 2>&1 3>&- & echo $!')
				echo "{\"orphan\": $orphan, \"parent\": $(ps -o ppid= -p $orphan)}"''']`), "warren.toml")
		worker := newContainer(t, image, map[string]string{"WARREN_DATABASE_URL": b.Config.DatabaseURL, "WARREN_HANDLERS": handlers})
		worker.start(image.command)

		var pids struct{ Orphan, Parent int }
		require.NoError(t, json.Unmarshal(b.Succeeds(id).Result, &pids))
		assert.Equal(t, worker.main.Process.Pid, pids.Parent)
		b.Until("not even a zombie is left", func() bool { return testbed.ProcessState(strconv.Itoa(pids.Orphan)) == "" })
		worker.stop()
	}
}

func exampleFailsBadArgsForGood(t *testing.T, images map[string]image) {
	b, example := testbed.New(t, warren.ModePolling), images["python-example"]
	id := b.Put(warren.Request{Kind: "count_words", Args: json.RawMessage(`{"text":7}`)})
	newContainer(t, example, map[string]string{"WARREN_DATABASE_URL": b.Config.DatabaseURL}).start(example.command)

	job := b.End(id)
	assert.Equal(t, warren.StateFailed, job.State)
	assert.Zero(t, job.Retries)
	assert.Contains(t, job.Error, "the args must be like")
}
