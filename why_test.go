//go:build unix

package warren_test

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func why(b *testbed.Bed, id int64) string {
	b.T.Helper()
	reasons, err := b.WhyWaiting(b.T.Context(), id)
	require.NoError(b.T, err)
	var texts []string
	for _, reason := range reasons {
		texts = append(texts, reason.Text)
	}
	return strings.Join(texts, " ")
}

func TestAWaitingJobSaysWhatKeepsIt(t *testing.T) {
	b := newBed(t)
	hold := warren.NewKind[int]("hold")
	b.Work(warren.WorkerConfig{Queues: []string{"default", "one", "rated", "paused"}, Concurrency: 3}, func(w *warren.Worker) {
		echoing(w)
		hold.Handle(w, func(ctx context.Context, _ *warren.Run[int]) error { <-ctx.Done(); return ctx.Err() })
	})
	put := func(options ...warren.Option) int64 { return b.Put(echo.Request(json.RawMessage("1"), options...)) }
	require.NoError(t, b.SetQueue(t.Context(), "one", warren.QueueLimits{MaxRunning: new(1)}))
	require.NoError(t, b.SetQueue(t.Context(), "rated", warren.QueueLimits{Rate: &warren.Rate{Jobs: 1, Period: time.Hour}}))
	require.NoError(t, b.PauseQueue(t.Context(), "paused"))
	holder := b.Put(hold.Request(0, warren.WithKey("a"), warren.WithQueue("one")))
	b.Reaches(holder, warren.StateRunning)
	unserved := b.Put(warren.Request{Kind: "other", Key: "b"})
	ended := b.Succeeds(put(warren.WithQueue("rated"))).ID
	paused := put(warren.WithDelay(time.Hour))
	b.Does(b.Pause, paused)
	lock, err := b.Lock(t.Context(), time.Second, "c")
	require.NoError(t, err)
	defer lock.Close()
	_, err = b.Begin().Exec(t.Context(), "select warren.lock('d')")
	require.NoError(t, err)

	for id, want := range map[int64]string{
		holder:                           `^$`,
		ended:                            `^$`,
		put(warren.WithKey("a")):         `^It waits for job 1, which is running and holds the key "a"\.$`,
		put(warren.WithKey("b")):         `^It waits for job 2, which is ahead .* In turn, job 2 has no worker: .* the kind "other"\.$`,
		put(warren.WithKey("c")):         `^It waits for the key "c", which is locked by session `,
		put(warren.WithKey("d")):         `^It waits for the key "d", which an application's open transaction has locked\.$`,
		put(warren.WithAfter(unserved)):  `^It waits for job 2, which must succeed first\. In turn`,
		put(warren.WithQueue("one")):     `^It is on the queue "one", which is at its max_running of 1\.$`,
		put(warren.WithQueue("rated")):   `^It is on the queue "rated", which has used up its rate of 1/1h0m0s for another \w+\.$`,
		put(warren.WithQueue("paused")):  `^It is on the queue "paused", which is paused\.$`,
		put(warren.WithQueue("nobodys")): `^It has no worker: no live worker serves the queue "nobodys"\.$`,
		paused:                           `^It is paused until someone resumes it\. It is not due for another \w+\.$`,
	} {
		assert.Regexp(t, want, why(b, id))
	}

	for _, id := range b.PutAll(hold.Request(0), hold.Request(0)) {
		b.Reaches(id, warren.StateRunning)
	}
	backlog := b.PutAll(slices.Repeat([]warren.Request{echo.Request(nil, warren.WithPriority(1))}, 1001)...)
	b.Until("it names the slots", func() bool {
		return why(b, backlog[0]) == "It waits for a free slot: the workers that serve it are using 3 of 3 slots."
	})
	assert.Contains(t, why(b, backlog[2]), "It waits its turn as number 3 of its queue")
	assert.Contains(t, why(b, backlog[1000]), "behind 1000 or more jobs")
}
