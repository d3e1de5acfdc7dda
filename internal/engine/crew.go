package engine

import "sync"

// crew runs claimed jobs on as few goroutines as keep every job going. A goroutine for each job would grow a new
// stack each time, and one for each slot would give the garbage collector thousands of idle stacks to scan.
//
// Before a goroutine starts a job it makes sure that another is on its way for the rest. So jobs that block all
// get a goroutine at once, and jobs that do not are run one after another.
type crew struct {
	execute func(*Run)
	// emptied is called when the last ready job starts, and when a goroutine runs out of jobs. Nothing else tells of a
	// job's end: waking the dispatcher and the finisher for each would cost more than a quick job does.
	emptied func()
	members sync.WaitGroup

	mu       sync.Mutex
	ready    []*Run
	onItsWay bool
}

func (c *crew) add(runs []*Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ready = append(c.ready, runs...)
	c.recruit()
}

func (c *crew) recruit() {
	if len(c.ready) > 0 && !c.onItsWay {
		c.onItsWay = true
		c.members.Go(func() {
			defer c.emptied()
			for run := c.next(true); run != nil; run = c.next(false) {
				c.execute(run)
			}
		})
	}
}

func (c *crew) next(arriving bool) (run *Run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if arriving {
		c.onItsWay = false
	}
	if len(c.ready) > 0 {
		run, c.ready[0], c.ready = c.ready[0], nil, c.ready[1:]
		if c.recruit(); len(c.ready) == 0 {
			c.emptied()
		}
	}
	return run
}

// worthAwaiting reports whether many jobs are just about to start, beside what a batch has so far. Quick ones will have
// ended in a moment, so a batch that waits for emptied may save a whole transaction.
func (c *crew) worthAwaiting(batch int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.ready) > batch/4
}
