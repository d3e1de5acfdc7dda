package main

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// singleCallers is how many callers enqueue a job at a time, side by side.
const singleCallers = 32

// share hands the numbers below count out among some callers.
func share(count, callers int, call func(n int) error) error {
	var next atomic.Int64
	var group errgroup.Group
	for range callers {
		group.Go(func() error {
			for n := int(next.Add(1)) - 1; n < count; n = int(next.Add(1)) - 1 {
				if err := call(n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// inChunks makes an item of each number below count, and hands them out among some callers, size at a time.
func inChunks[T any](count, size, callers int, item func(n int) T, call func([]T) error) error {
	return share((count+size-1)/size, callers, func(i int) error {
		chunk := make([]T, min(size, count-i*size))
		for n := range chunk {
			chunk[n] = item(i*size + n)
		}
		return call(chunk)
	})
}

// pace starts calls at an even rate. None waits for the one before, so a slow system cannot lighten its own load.
func pace(ctx context.Context, count, perSecond int, call func(n int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for n := 0; n < count && ctx.Err() == nil; n++ {
		time.Sleep(time.Until(began.Add(time.Duration(n) * time.Second / time.Duration(perSecond))))
		group.Go(func() error { return call(n) })
	}
	return group.Wait()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func poll(ctx context.Context, interval time.Duration, met func() (bool, error)) error {
	for {
		if done, err := met(); err != nil || done {
			return err
		}
		if err := sleep(ctx, interval); err != nil {
			return err
		}
	}
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// percentile goes by the nearest rank. That of no values is unmeasured.
func percentile(values []float64, p float64) float64 {
	if len(values) == 0 {
		return unmeasured
	}
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p/100*float64(len(values))))-1]
}
