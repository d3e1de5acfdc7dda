package warren

import (
	"cmp"
	"context"
	"fmt"
)

func (d *diagnosis) checkFleet(ctx context.Context, c *Client) error {
	return cmp.Or(d.checkWorkers(ctx, c), d.checkQueues(ctx, c), d.checkSchedules(ctx, c))
}

func (d *diagnosis) checkWorkers(ctx context.Context, c *Client) error {
	const topic = "workers"
	workers, err := c.Workers(ctx)
	if err != nil {
		return err
	}
	alive := 0
	for _, w := range workers {
		if !w.Alive {
			d.warn(topic, w.ID+" is lost", "Any running worker takes its jobs back.")
			continue
		}
		if alive++; len(w.Stuck) > 0 {
			d.warn(topic, fmt.Sprintf("%s is stuck in jobs %v", w.ID, w.Stuck), "Restart it, and make those handlers heed their contexts.")
		}
		if w.Mode == ModePolling && c.cfg.Mode != ModePolling {
			d.warn(topic, w.ID+" is polling", "Unless it is meant to, its log says why it cannot use the broker.")
		}
	}
	if alive == 0 {
		d.warn(topic, "none is running", "Start one, for instance with `warren-worker run`.")
	} else {
		d.ok(topic, fmt.Sprint(alive, " running"))
	}
	return nil
}

func (d *diagnosis) checkQueues(ctx context.Context, c *Client) error {
	const topic = "queues"
	orphans, err := c.store.Orphans(ctx)
	for _, o := range orphans {
		remedy := fmt.Sprintf("Start a worker with %s in WARREN_QUEUES, and a handler for that kind.", o.Queue)
		if o.QueueServed {
			remedy = "Give a worker of that queue a handler for the kind or, if its name is a mistake, cancel the jobs."
		}
		d.fail(topic, fmt.Errorf("no live worker serves the kind %q on the queue %q; jobs waiting: %d", o.Kind, o.Queue, o.Jobs), remedy)
	}
	if err == nil && len(orphans) == 0 {
		d.ok(topic, "every waiting job has a worker that serves it")
	}
	queues, queuesErr := c.Queues(ctx)
	for _, q := range queues {
		if q.Paused {
			d.warn(topic, fmt.Sprintf("%s is paused; jobs waiting: %d", q.Name, q.Waiting), "Run `warren-producer queues resume "+q.Name+"`.")
		}
	}
	return cmp.Or(err, queuesErr)
}

func (d *diagnosis) checkSchedules(ctx context.Context, c *Client) error {
	schedules, err := c.Schedules(ctx)
	for _, s := range schedules {
		if !s.Active {
			d.warn("schedules", fmt.Sprintf("no running worker has the schedule %q", s.Name), "Start one that has, unless it was retired.")
		}
	}
	return err
}
