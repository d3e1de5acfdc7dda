package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

const graphileDir = "graphile"

var graphileSystem = &system{
	name: "graphile-worker", column: "graphile-worker", install: installGraphile, open: openGraphile,
	unfinished: "graphile_worker._private_jobs",
	// It keeps no history: a job that got an id and is gone has succeeded.
	succeeded: `select pg_sequence_last_value(pg_get_serial_sequence('graphile_worker._private_jobs', 'id')) - count(*)
	            from graphile_worker._private_jobs`,
}

func installGraphile(ctx context.Context) error {
	version, err := exec.CommandContext(ctx, "node", "--version").Output()
	var major, minor int
	if err == nil {
		_, err = fmt.Sscanf(string(version), "v%d.%d", &major, &minor)
	}
	if err != nil || slices.Compare([]int{major, minor}, []int{22, 18}) < 0 {
		return errors.New("it needs Node 22.18 or later on the PATH")
	}
	npm := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, "npm", args...)
		cmd.Dir = graphileDir
		return cmd
	}
	if npm("ls", "graphile-worker").Run() == nil { // the pinned version is there
		return nil
	}
	if output, err := npm("install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund").CombinedOutput(); err != nil {
		return fmt.Errorf("npm install: %w\n%s", err, output)
	}
	return nil
}

// order is a line of input to driver.js.
type order struct {
	Do        string `json:"do"`
	Jobs      int    `json:"jobs"`
	Keys      int    `json:"keys"`
	Chunk     int    `json:"chunk"`
	Callers   int    `json:"callers"`
	PerSecond int    `json:"perSecond"`
}

// node is a process that runs driver.js.
type node struct {
	*child
	orders *json.Encoder
}

// startNode returns once the process has loaded its modules and migrated the database.
func startNode(ctx context.Context, t *trial, u tuning) (n node, err error) {
	settings, err := json.Marshal(u)
	if err != nil {
		return n, err
	}
	cmd := exec.CommandContext(ctx, "node", "driver.js", string(settings))
	cmd.Dir, cmd.Stderr, cmd.Env = graphileDir, os.Stderr, append(os.Environ(), "NODE_ENV=production", "DATABASE_URL="+t.url)
	input, err := cmd.StdinPipe()
	if err != nil {
		return n, err
	}
	n.orders = json.NewEncoder(input)
	if n.child, err = t.spawn(ctx, cmd); err != nil {
		return n, err
	}
	_, err = n.answer(ctx)
	return n, err
}

func (n node) ask(ctx context.Context, o order) (report, error) {
	if err := n.orders.Encode(o); err != nil {
		return report{}, err
	}
	return n.answer(ctx)
}

type graphileDriver struct {
	tuning   tuning
	producer node
	workers  []node
}

func openGraphile(ctx context.Context, t *trial, u tuning) (_ driver, err error) {
	g := &graphileDriver{tuning: u, workers: make([]node, u.workers())}
	for i := range g.workers {
		if g.workers[i], err = startNode(ctx, t, u); err != nil {
			return nil, err
		}
	}
	g.producer = g.workers[0]
	if u.OwnProducer {
		g.producer, err = startNode(ctx, t, u)
	}
	return g, err
}

func (g *graphileDriver) bulk(ctx context.Context, jobs, keys int) error {
	size, callers := g.tuning.chunks(jobs)
	_, err := g.producer.ask(ctx, order{Do: "bulk", Jobs: jobs, Keys: keys, Chunk: size, Callers: callers})
	return err
}

func (g *graphileDriver) singly(ctx context.Context, jobs int) error {
	_, err := g.producer.ask(ctx, order{Do: "singly", Jobs: jobs, Callers: singleCallers})
	return err
}

// paced needs a tuning with one process, whose clock times both ends of a wait.
func (g *graphileDriver) paced(ctx context.Context, jobs, perSecond int) ([]float64, error) {
	answer, err := g.producer.ask(ctx, order{Do: "paced", Jobs: jobs, PerSecond: perSecond})
	return answer.Waits, err
}

func (g *graphileDriver) startWorker(ctx context.Context) error {
	return share(len(g.workers), len(g.workers), func(i int) error {
		_, err := g.workers[i].ask(ctx, order{Do: "work"})
		return err
	})
}
