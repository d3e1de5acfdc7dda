//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/wake"
)

const (
	// loadVariable is a producer's seed, number of keys, and jobs a second.
	loadVariable = "CHAOS_LOAD"
	loadFormat   = "%d %d %f"
	callers      = 4
	hotKeys      = 40
)

// caller is one thread of an application that enqueues jobs.
type caller struct {
	*app
	name   string
	random *rand.Rand
	keys   int
	calls  int
}

func produce(ctx context.Context) error {
	var seed uint64
	var keys int
	var rate float64
	if _, err := fmt.Sscanf(os.Getenv(loadVariable), loadFormat, &seed, &keys, &rate); err != nil {
		return err
	}
	a, err := openAppFromEnv(ctx)
	if err != nil {
		return err
	}
	defer a.client.Close()
	var group sync.WaitGroup
	for n := range uint64(callers) {
		name := fmt.Sprintf("%s.%d", filepath.Base(os.Getenv(journalVariable)), n)
		c := &caller{app: a, name: name, random: rand.New(rand.NewPCG(seed, n)), keys: keys}
		group.Go(func() {
			for due := time.Now(); wake.Sleep(ctx, time.Until(due)); {
				jobs := c.callOnce(context.WithoutCancel(ctx))
				due = due.Add(time.Duration(float64(jobs*callers) / rate * float64(time.Second)))
			}
		})
	}
	group.Wait()
	return nil
}

// callOnce enqueues through one of the doors, and returns how many jobs it asked for.
func (c *caller) callOnce(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	if c.random.IntN(30) == 0 {
		[]func(context.Context, string){c.editInSession, c.editInTransaction}[c.random.IntN(2)](ctx, c.key())
	}
	door := c.random.IntN(10)
	if door < 3 {
		c.inTransaction(ctx, func() {})
		return transactionJobs
	}
	size := 1
	if door > 6 {
		size = 2 + c.random.IntN(80)
	}
	id := c.begin(size)
	requests := make([]warren.Request, size)
	for i := range requests {
		dependant := i > 1 && c.random.IntN(20) == 0
		requests[i] = c.request(jobArgs{Call: id, Index: i, Delayed: dependant}).With(warren.WithRef(fmt.Sprint(i)))
		if dependant {
			requests[i].AfterRefs = []string{fmt.Sprint(i - 1), fmt.Sprint(c.random.IntN(i))}
		}
	}
	c.enqueue(ctx, id, requests)
	return size
}

func (c *caller) enqueue(ctx context.Context, id string, requests []warren.Request) {
	if _, err := c.client.EnqueueMany(ctx, requests); !errors.Is(err, warren.ErrOutcomeUnknown) {
		c.answered(id, err == nil)
	}
}

// lockWait is short, because the key may belong to a worker that has just died.
const lockWait = 100 * time.Millisecond

// editInSession writes a guarded record under its lock, as a user's edit would.
func (c *caller) editInSession(ctx context.Context, key string) {
	lock, err := c.client.Lock(ctx, lockWait, key)
	if err != nil {
		return
	}
	defer lock.Close()
	token := c.tokens.Add(1)
	c.journal.write(entry{Started: &started{Token: token, Lock: key, At: now()}})
	_, err = c.pool.Exec(lock.Context(), "insert into edit select $2 from warren.act_as($1)", lock.Token, key)
	wake.Sleep(lock.Context(), 5*time.Millisecond)
	c.journal.write(entry{Returned: &returned{Token: token, At: now(), OK: err == nil}})
}

// editInTransaction does the same in SQL. Only its commit shows that it had the lock all along.
func (c *caller) editInTransaction(ctx context.Context, key string) {
	var from, to instant
	err := pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "insert into edit select $1 from warren.lock($1::text, $2)", key, lockWait)
		from = now()
		wake.Sleep(ctx, 5*time.Millisecond)
		to = now()
		return err
	})
	if token := c.tokens.Add(1); err == nil {
		c.journal.write(entry{Started: &started{Token: token, Lock: key, At: from}})
		c.journal.write(entry{Returned: &returned{Token: token, At: to, OK: true}})
	}
}

const transactionJobs = 3

// inTransaction changes a record and enqueues its refresh, as an application does. One in ten rolls back.
func (c *caller) inTransaction(ctx context.Context, beforeEnd func()) {
	id, key, committing := c.begin(transactionJobs), c.key(), false
	refreshing := func(index int) warren.Request {
		return refresh.Request(jobArgs{Call: id, Index: index, Lasts: c.duration()}, warren.WithKey(key), warren.WithLatest())
	}
	err := pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
		if _, err := c.client.EnqueueManyTx(ctx, tx, []warren.Request{c.request(jobArgs{Call: id}), refreshing(1)}); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `with changed as (insert into change values ($1))
			select warren.enqueue('refresh', $2, key => $1, latest => true)`, key, refreshing(2).Args)
		if beforeEnd(); err != nil || c.random.IntN(10) == 0 {
			return errors.Join(err, errors.New("roll back"))
		}
		committing = true
		return nil
	})
	if err == nil || !committing {
		c.answered(id, err == nil)
	}
}

func (c *caller) begin(jobs int) (id string) {
	c.calls++
	id = fmt.Sprintf("%s.%d", c.name, c.calls)
	c.journal.write(entry{Call: &call{ID: id, At: now(), Jobs: jobs}})
	return id
}

func (c *caller) answered(id string, stored bool) {
	c.journal.write(entry{Answer: &answer{Call: id, At: now(), Stored: stored}})
}

func (c *caller) request(args jobArgs) warren.Request {
	oneIn := func(n int) bool { return c.random.IntN(n) == 0 }
	options := []warren.Option{warren.WithPriority(1 + c.random.IntN(4)), warren.WithQueue(sharedQueues[c.random.IntN(2)])}
	if !oneIn(10) {
		if options = append(options, warren.WithKey(c.key())); oneIn(20) {
			options = append(options, warren.WithQueue(limitedQueue))
		}
	}
	if oneIn(10) {
		options = append(options, warren.WithMaxRetries(0))
	} else {
		args.Flaky = oneIn(50)
	}
	if oneIn(50) {
		args.Delayed = true
		options = append(options, warren.WithDelay(time.Duration(1+c.random.IntN(2000))*time.Millisecond))
	}
	args.Lasts = c.duration()
	if oneIn(10) {
		return write.Request(args, options...)
	}
	return plain.Request(args, options...)
}

// key gives a fifth of the jobs to a few keys, so that lines are long and contended.
func (c *caller) key() string {
	if c.random.IntN(5) == 0 {
		return fmt.Sprint("record:", c.random.IntN(min(hotKeys, c.keys)))
	}
	return fmt.Sprint("record:", c.random.IntN(c.keys))
}

// duration makes a few jobs long, so that every fault meets running ones.
func (c *caller) duration() time.Duration {
	if c.random.IntN(50) == 0 {
		return time.Duration(c.random.IntN(400)) * time.Millisecond
	}
	return time.Duration(c.random.IntN(3)) * time.Millisecond
}
