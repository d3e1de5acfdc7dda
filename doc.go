// Package warren runs background jobs. Postgres holds the truth about every job, RabbitMQ carries job ids to the
// workers, and jobs that share a key run one at a time, in order.
//
// Declare a [Kind], [Open] a [Client], enqueue with it, and give the kind a handler on a [Worker]:
//
//	var Rebuild = warren.NewKind[RebuildArgs]("rebuild_holds")
//
//	client.Enqueue(ctx, Rebuild.Request(args, warren.WithKey("holds:42")))
//
//	Rebuild.Handle(worker, func(ctx context.Context, run *warren.Run[RebuildArgs]) error {
//		return rebuild(ctx, run.Args)
//	})
//	worker.Run(ctx)
package warren
