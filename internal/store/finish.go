package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Verdict is how a run ended.
type Verdict string

// The verdicts of warren.outcome that a worker can give.
const (
	Succeeded Verdict = "succeeded"
	Failed    Verdict = "failed"    // retried if a retry is left
	Permanent Verdict = "permanent" // not retried
	Postponed Verdict = "postponed" // runs again without spending a retry, unless max_retries is 0
	Cancelled Verdict = "cancelled"
	Unstarted Verdict = "unstarted" // the handler was never called
)

// Outcome is the end of a run.
type Outcome struct {
	ID      int64
	Token   int64
	Key     string
	Verdict Verdict
	Result  []byte
	Error   string
	Delay   *time.Duration // until the next run; nil for the usual backoff

	more int32
}

func (o *Outcome) plainSuccess() bool {
	return o.Verdict == Succeeded && o.Key == "" && len(o.Result) == 0
}

// condense sorts outcomes by id, and lets one stand for each stretch of plain successes that were claimed in a row.
func condense(outcomes []Outcome) []Outcome {
	slices.SortFunc(outcomes, func(a, b Outcome) int { return cmp.Compare(a.ID, b.ID) })
	condensed := outcomes[:min(len(outcomes), 1)]
	for i := 1; i < len(outcomes); i++ {
		last, o := &condensed[len(condensed)-1], &outcomes[i]
		if step := int64(last.more) + 1; o.ID == last.ID+step && o.Token == last.Token+step && o.plainSuccess() && last.plainSuccess() {
			last.more++
		} else {
			condensed = append(condensed, *o)
		}
	}
	return condensed
}

// Finished is what became of a batch of outcomes. Those that it does not name are stored.
type Finished struct {
	Refused   []int64 // ids of jobs that were no longer running under the outcome's token
	Busy      []int64 // tokens of outcomes to send again, because their keys were in use
	Completed []int64 // ids of jobs that had committed their own success, which overrules their verdicts
	Notices   []Notice
	Runs      []Run
}

// Finish stores outcomes. Sending one twice does no harm. It overwrites the slice.
//
// If the claimant has slots, this is also a claim of the jobs that are next on the outcomes' keys.
func (s *Store) Finish(ctx context.Context, outcomes []Outcome, retryDelay time.Duration, c Claimant) (done Finished, err error) {
	outcomes = condense(outcomes)
	const sql = "call warren.finish($1, $2, $3, $4, $5::text[]::json[], $6, $7, $8, $9, $10, $11, $12, null, null, null, null, null)"
	err = s.queryRow(ctx, sql,
		column(outcomes, func(o *Outcome) int64 { return o.ID }),
		column(outcomes, func(o *Outcome) int64 { return o.Token }),
		column(outcomes, func(o *Outcome) pgtype.Text { return nullIfEmpty(o.Key) }),
		column(outcomes, func(o *Outcome) string { return string(o.Verdict) }),
		column(outcomes, func(o *Outcome) pgtype.Text { return nullIfEmpty(o.Result) }),
		column(outcomes, func(o *Outcome) pgtype.Text { return nullIfEmpty(o.Error) }),
		column(outcomes, func(o *Outcome) pgtype.Interval {
			if o.Delay == nil {
				return pgtype.Interval{}
			}
			return interval(*o.Delay, true)
		}),
		column(outcomes, func(o *Outcome) int32 { return o.more }),
		retryDelay, c.Worker, c.Epoch, c.Slots,
	).Scan(&done.Refused, &done.Busy, &done.Completed, recordsInto(&done.Notices), runsInto(&done.Runs))
	return done, wrap("store outcomes", err)
}

// Complete makes the commit of a handler's transaction the success of its job. That commit fails if the run was
// taken back.
func Complete(ctx context.Context, tx Tx, id, token int64, result []byte) error {
	return wrap("complete the job", execute(ctx, tx, "insert into warren.completion values ($1, $2, $3::text::json)",
		param{pgtype.Int8OID, id}, param{pgtype.Int8OID, token}, param{pgtype.TextOID, nullIfEmpty(result)}))
}
