package store

import (
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Request asks for a job. Zero fields take the schema's defaults.
type Request struct {
	Kind           string
	Args           []byte
	Queue          string
	Key            string
	Latest         bool
	Priority       int
	Delay          time.Duration
	NotBefore      time.Time
	MaxRetries     *int
	Timeout        time.Duration
	Metadata       []byte
	IdempotencyKey string
	Batch          string
	// After holds ids or, as -1 for the first, earlier requests of the same call.
	After []int64
	// Problem refuses the request for what its door found wrong.
	Problem string
}

// Size is about the bytes that the request takes on the wire.
func (r *Request) Size() int { return len(r.Args) + len(r.Metadata) + len(r.Key) + 8*len(r.After) }

func requestColumns(requests []Request) []param {
	text := func(field func(*Request) pgtype.Text) param {
		return param{pgtype.TextArrayOID, column(requests, field)}
	}
	duration := func(field func(*Request) time.Duration) param {
		return param{pgtype.IntervalArrayOID, column(requests, func(r *Request) pgtype.Interval {
			return interval(field(r), field(r) != 0)
		})}
	}
	integer := func(field func(*Request) (int, bool)) param {
		return param{pgtype.Int4ArrayOID, column(requests, func(r *Request) pgtype.Int4 {
			n, valid := field(r)
			return pgtype.Int4{Int32: int32(min(max(n, -1), 1<<30)), Valid: valid} // out of range stays out of range
		})}
	}
	return []param{
		text(func(r *Request) pgtype.Text { return pgtype.Text{String: r.Kind, Valid: true} }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Args) }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Queue) }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Key) }),
		{pgtype.BoolArrayOID, column(requests, func(r *Request) bool { return r.Latest })},
		integer(func(r *Request) (int, bool) { return r.Priority, r.Priority != 0 }),
		duration(func(r *Request) time.Duration { return r.Delay }),
		{pgtype.TimestamptzArrayOID, column(requests, func(r *Request) pgtype.Timestamptz {
			return pgtype.Timestamptz{Time: r.NotBefore, Valid: !r.NotBefore.IsZero()}
		})},
		integer(func(r *Request) (int, bool) {
			if r.MaxRetries == nil {
				return 0, false
			}
			return *r.MaxRetries, true
		}),
		duration(func(r *Request) time.Duration { return r.Timeout }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Metadata) }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.IdempotencyKey) }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Batch) }),
		text(func(r *Request) pgtype.Text {
			if len(r.After) == 0 {
				return pgtype.Text{}
			}
			return nullIfEmpty("{" + strings.ReplaceAll(strings.Trim(fmt.Sprint(r.After), "[]"), " ", ",") + "}")
		}),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Problem) }),
	}
}
