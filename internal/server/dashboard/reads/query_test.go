package reads

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// database stands for slow reads, on synctest's clock. Each returns how many have started, itself included.
type database struct {
	*Query[int, int]
	started, running, reported atomic.Int32
	takes                      time.Duration
	err                        error
}

func withDatabase(t *testing.T, takes time.Duration, test func(*testing.T, *database)) {
	synctest.Test(t, func(t *testing.T) {
		d := &database{takes: takes}
		pool := NewPool(2, func(error) { d.reported.Add(1) })
		defer pool.Close()
		d.Query = NewQuery(pool, func(ctx context.Context, _ int) (int, error) {
			n := d.started.Add(1)
			d.running.Add(1)
			defer d.running.Add(-1)
			select {
			case <-time.After(d.takes):
				return int(n), d.err
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		})
		test(t, d)
	})
}

// glance is a page load, which waits only briefly.
func (d *database) glance(t *testing.T) Result[int] {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	return d.Ask(0).Wait(ctx)
}

func TestPagesShareOneReadThatOutlivesThem(t *testing.T) {
	withDatabase(t, 2*time.Second, func(t *testing.T, d *database) {
		for range 10 {
			assert.Zero(t, d.glance(t))
		}
		assert.Equal(t, 1, d.Ask(0).Wait(t.Context()).Value)
		assert.EqualValues(t, 1, d.started.Load())
	})
}

func TestAResultIsReusedInProportionToItsCost(t *testing.T) {
	for takes, reused := range map[time.Duration]time.Duration{
		time.Millisecond: time.Second, 2 * time.Second: 100 * time.Second, 20 * time.Second: mostRest,
	} {
		withDatabase(t, takes, func(t *testing.T, d *database) {
			d.Ask(0).Wait(t.Context())
			time.Sleep(reused - time.Millisecond)
			assert.Equal(t, 1, d.Ask(0).Wait(t.Context()).Value)
			time.Sleep(time.Millisecond)
			assert.Equal(t, 2, d.Ask(0).Wait(t.Context()).Value)
		})
	}
}

func TestThePreviousResultStandsInWhileAReadIsSlowOrFails(t *testing.T) {
	withDatabase(t, time.Second, func(t *testing.T, d *database) {
		first := d.Ask(0).Wait(t.Context())
		time.Sleep(time.Minute)
		d.err = errors.New("away")
		assert.Equal(t, first, d.glance(t))
		assert.Equal(t, Result[int]{Value: 1, Ready: true, At: first.At, Err: d.err}, d.Ask(0).Wait(t.Context()))
		assert.EqualValues(t, 1, d.reported.Load())

		d.err = nil
		time.Sleep(leastRest)
		assert.Equal(t, Result[int]{Value: 3, Ready: true, At: time.Now().Add(time.Second)}, d.Ask(0).Wait(t.Context()))
	})
}

func TestNothingThatWasReadBeforeADropIsShownAfterIt(t *testing.T) {
	withDatabase(t, time.Second, func(t *testing.T, d *database) {
		d.Ask(0).Wait(t.Context())
		d.pool.Drop()
		assert.Zero(t, d.glance(t))
		underWay := d.Ask(0)
		d.pool.Drop()
		assert.Zero(t, underWay.Wait(t.Context()))
		assert.Equal(t, 3, d.Ask(0).Wait(t.Context()).Value)
		assert.Zero(t, d.reported.Load())
	})
}

func TestReadsAreBoundedInNumberAndMemory(t *testing.T) {
	withDatabase(t, time.Second, func(t *testing.T, d *database) {
		for key := range 1000 {
			d.Ask(key)
		}
		synctest.Wait()
		assert.EqualValues(t, 2, d.running.Load())
		time.Sleep(time.Hour)
		assert.EqualValues(t, maxPending, d.started.Load())
		assert.Len(t, d.entries, maxEntries)
		assert.True(t, d.Ask(999).Wait(t.Context()).Ready, "a key that found the pool full is read once there is room")
	})
}

func TestAReadThatNeverEndsIsStoppedAndNotRepeatedSoon(t *testing.T) {
	withDatabase(t, time.Hour, func(t *testing.T, d *database) {
		assert.ErrorIs(t, d.Ask(0).Wait(t.Context()).Err, context.DeadlineExceeded)
		time.Sleep(time.Minute)
		d.glance(t)
		assert.EqualValues(t, 1, d.started.Load())
	})
}

func TestCloseWaitsForTheReadsAndAllowsNoMore(t *testing.T) {
	withDatabase(t, time.Hour, func(t *testing.T, d *database) {
		d.glance(t)
		d.pool.Close()
		assert.Zero(t, d.running.Load())
		assert.Zero(t, d.glance(t))
		assert.EqualValues(t, 1, d.started.Load())
	})
}
