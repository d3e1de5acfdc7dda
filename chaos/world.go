//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/wake"
)

const (
	workerCount   = 4
	producerCount = 3
	// flowLimit is how long after a fault's end work may take to flow again.
	flowLimit = 20 * time.Second
	// faultPace is the least time from one fault to the next.
	faultPace = 2 * time.Second
)

// plan is what a run is to do.
type plan struct {
	jobs, keys, faults int
	seed               uint64
	deck               []fault
	faultLasts         time.Duration // on average, with its recovery
	// fleets is how many broker namespaces the workers are split over, if more than one.
	fleets int
}

// rate is the jobs a second with which each producer gets through its share in about the time that the faults take.
func (p plan) rate() float64 {
	return float64(p.jobs) / producerCount / (float64(p.faults) * p.faultLasts.Seconds())
}

// world is a run under way.
type world struct {
	plan
	out    io.Writer
	dir    string
	random *rand.Rand
	stack  *devstack.Stack
	caller *caller // the harness's own, which reaches Postgres directly

	nodes, workers, producers []*node
	wipes                     []instant
	slowest                   time.Duration
}

// run fails if a guarantee was broken. It then keeps the journals and logs.
func (p plan) run(ctx context.Context, out io.Writer) (err error) {
	w := &world{plan: p, out: out, random: rand.New(rand.NewPCG(p.seed, 0))}
	if w.dir, err = os.MkdirTemp("", "warren-chaos-"); err != nil {
		return err
	}
	defer func() {
		if w.close(); err == nil {
			err = os.RemoveAll(w.dir)
		} else {
			err = fmt.Errorf("%w\nseed %d; the journals and logs are in %s", err, p.seed, w.dir)
		}
	}()
	began := time.Now()
	for _, stage := range []func(context.Context) error{w.open, w.strike, w.settle} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	h, err := w.gather(ctx)
	if err != nil {
		return err
	}
	violations := h.check()
	fmt.Fprintf(out, "\n%s\n%d faults in %s; work flowed again at most %.1f s after each\n%d violations\n",
		h.summary(), p.faults, time.Since(began).Round(time.Second), w.slowest.Seconds(), len(violations))
	for _, v := range violations[:min(len(violations), 20)] {
		err = errors.Join(err, fmt.Errorf("%s: %s", v.rule, v.detail))
	}
	return err
}

func (w *world) open(ctx context.Context) (err error) {
	w.stack, err = devstack.Start(ctx, devstack.Options{PostgresSettings: []string{"track_commit_timestamp=on", "max_connections=500"}})
	if err != nil {
		return err
	}
	cfg := warren.Config{DatabaseURL: w.stack.Postgres.URL("postgres"), AutoMigrate: true, Logger: new(zerolog.Nop())}
	a, err := openApp(ctx, cfg, filepath.Join(w.dir, "harness"))
	if err != nil {
		return err
	}
	w.caller = &caller{app: a, name: "harness", random: rand.New(rand.NewPCG(w.seed, 1)), keys: hotKeys}
	if _, err := a.pool.Exec(ctx, appSchema); err != nil {
		return err
	}
	if err := a.client.SetQueue(ctx, limitedQueue, queueLimits); err != nil {
		return err
	}
	for i := range workerCount + producerCount {
		role, group, index := "worker", &w.workers, i
		if i >= workerCount {
			role, group, index = "producer", &w.producers, i-workerCount
		}
		n, err := w.addNode(role, index, fmt.Sprint("WARREN_NAMESPACE=fleet", index%max(w.fleets, 1)))
		if err != nil {
			return err
		}
		*group = append(*group, n)
	}
	_, err = w.awaitFlow(ctx)
	return err
}

func (w *world) close() {
	for _, n := range w.nodes {
		n.close()
	}
	if w.caller != nil {
		w.caller.client.Close()
		w.caller.pool.Close()
	}
	if w.stack != nil {
		_ = w.stack.Close() // at worst a temporary folder is left
	}
}

// victim picks a worker, and returns once it is in the middle of some keyed jobs that have others waiting behind them.
// Half may not start twice, so that their keys pass straight to another worker.
func (w *world) victim(ctx context.Context) *node {
	const pairs = 4
	n, id := w.workers[w.random.IntN(len(w.workers))], w.caller.begin(2*pairs)
	var requests []warren.Request
	for i := range pairs {
		key := warren.WithKey(fmt.Sprint("record:", w.random.IntN(w.keys)))
		requests = append(requests,
			[]warren.Kind[jobArgs]{write, plain}[i%2].Request(jobArgs{Call: id, Index: 2 * i, Lasts: lease},
				key, warren.WithQueue(n.name), warren.WithMaxRetries(i/2*100)),
			write.Request(jobArgs{Call: id, Index: 2*i + 1}, key))
	}
	w.caller.enqueue(ctx, id, requests)
	ctx, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	_ = w.until(ctx, "select count(*) > 2 from warren.live_job where queue = $1 and token <> 0", n.name) // or they are in line
	return n
}

// strike deals the faults like cards, so that each comes up once before any comes up again.
func (w *world) strike(ctx context.Context) error {
	var others sync.WaitGroup
	defer others.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	others.Go(func() { w.administer(ctx) })
	if w.fleets == 0 { // only one namespace's submissions are drained at a time
		others.Go(func() { w.submit(ctx) })
	}

	deck := slices.Clone(w.deck)
	for n := range w.faults {
		if n%len(deck) == 0 {
			w.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		f, began := deck[n%len(deck)], time.Now()
		if err := f.strike(ctx, w); err != nil {
			return fmt.Errorf("fault %d, %s: %w", n+1, f.name, err)
		}
		took, err := w.awaitFlow(ctx)
		if err != nil {
			return fmt.Errorf("after fault %d, %s: %w", n+1, f.name, err)
		}
		w.slowest = max(w.slowest, took)
		fmt.Fprintf(w.out, "%s %4d  %-45s flowing after %4.1f s\n", began.Format(time.TimeOnly), n+1, f.name, took.Seconds())
		for _, n := range w.nodes {
			n.database.CutSilent() // as the server's keepalives would in the end, or it runs out of connections
		}
		wake.Sleep(ctx, faultPace-time.Since(began))
	}
	return nil
}

// awaitFlow waits until each worker has run a new job, and each producer has had a new call accepted.
func (w *world) awaitFlow(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, flowLimit)
	defer cancel()
	var probes []warren.Request
	for _, n := range w.workers {
		probes = append(probes, probe.Request(struct{}{}, warren.WithQueue(n.name), warren.WithKey(n.name), warren.WithPriority(1)))
	}
	ids := w.send(ctx, probes...)
	if err := w.await(ctx, ids); err != nil {
		return 0, err
	}
	for _, n := range w.producers {
		err := w.until(ctx, "select exists (select from warren.jobs where id > $1 and args->>'call' like $2)", ids[0], n.name+"-%")
		if err != nil {
			return 0, fmt.Errorf("%s enqueues nothing: %w", n.name, err)
		}
	}
	return time.Since(began), nil
}

// send keeps trying until the probes are stored, or ctx is done.
func (w *world) send(ctx context.Context, probes ...warren.Request) (ids []int64) {
	for {
		all, err := w.caller.client.EnqueueMany(ctx, probes)
		for _, enqueued := range all {
			ids = append(ids, enqueued.ID)
		}
		if err == nil || !wake.Sleep(ctx, 20*time.Millisecond) {
			return ids
		}
	}
}

func (w *world) await(ctx context.Context, probes []int64) error {
	ctx, cancel := context.WithTimeout(ctx, flowLimit)
	defer cancel()
	for _, id := range probes {
		if err := w.until(ctx, "select state = 'succeeded' from warren.jobs where id = (select warren.last_link($1, true))", id); err != nil {
			job, _ := w.caller.client.Job(context.WithoutCancel(ctx), id) // only to name it
			return fmt.Errorf("%s runs nothing: its probe is %s: %w", job.Queue, job.State, err)
		}
	}
	return ctx.Err()
}

// until outlasts errors, because the harness's own connections suffer from the faults too.
func (w *world) until(ctx context.Context, condition string, params ...any) error {
	for {
		var met bool
		err := w.caller.pool.QueryRow(ctx, condition, params...).Scan(&met)
		if err == nil && met {
			return nil
		}
		if !wake.Sleep(ctx, 50*time.Millisecond) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// settle lets the producers finish their jobs and the workers drain them, and sees that all is back to normal.
func (w *world) settle(ctx context.Context) error {
	for enough := false; !enough && wake.Sleep(ctx, time.Second); {
		const count = "select count(*) >= $1 from warren.jobs where retries = 0 and kind <> 'probe'"
		if err := w.caller.pool.QueryRow(ctx, count, w.jobs).Scan(&enough); err != nil {
			return err
		}
	}
	if err := stopAll(w.producers); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for _, n := range w.workers {
		if err := w.until(ctx, "select exists (select from warren.worker where id like $1 and mode = $2)",
			fmt.Sprintf("%%:%d:%%", n.current().cmd.Process.Pid), n.mode); err != nil {
			return fmt.Errorf("%s is not back in mode %s: %w", n.name, n.mode, err)
		}
	}
	if w.fleets == 0 { // the queue is in order, so once this is stored, all are
		p := &publisher{url: w.stack.RabbitMQ.AMQPURL()}
		defer p.close()
		insist(ctx, func(ctx context.Context) error {
			return p.publish(ctx, []amqp.Publishing{{Body: []byte(`{"kind":"probe","batch":"last"}`)}})
		})
		if err := w.until(ctx, "select exists (select from warren.jobs where batch = 'last')"); err != nil {
			return fmt.Errorf("no worker takes submissions: %w", err)
		}
	}
	_ = w.until(ctx, "select not exists (select from warren.jobs where ended_at is null)") // the checker names what is left
	return stopAll(w.workers)
}

func stopAll(nodes []*node) (err error) {
	for _, n := range nodes {
		err = errors.Join(err, n.current().end(syscall.SIGTERM))
	}
	return err
}
