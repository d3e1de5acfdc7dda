//go:build unix

package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
)

const records = 20

// changes are what happens at a circulation desk. $1 is the record and $2 a patron.
var changes = []string{
	"insert into hold (biblio_id, patron) values ($1, $2)",
	"insert into hold (biblio_id, patron) values ($1, $2)",
	"insert into hold (biblio_id, patron, urgent) values ($1, $2, true)",
	"update hold set suspended = not suspended where id = (select max(id) from hold where biblio_id = $1 and patron <= $2)",
	"delete from hold where id = (select min(id) from hold where biblio_id = $1 and patron <= $2)",
}

// desk makes n changes, each in a transaction of its own with the job that it calls for.
func (d *demo) desk(ctx context.Context, seed uint64, n int) error {
	random := rand.New(rand.NewPCG(seed, 0))
	for range n {
		biblio := 1 + min(random.IntN(records), random.IntN(records)) // some titles are far more popular
		err := pgx.BeginFunc(ctx, d.pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, changes[random.IntN(len(changes))], biblio, 1+random.IntN(500)); err != nil {
				return err
			}
			_, err := d.client.EnqueueTx(ctx, tx, requestRebuild(biblio))
			return err
		})
		if err != nil {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}
