package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenjobs/warren"
)

const jobsFile = "jobs.jsonl"

// requestJSON spares the benchmark an encoder, which would take its share of the cores.
func requestJSON(request warren.Request) []byte {
	return fmt.Appendf(nil, `{"kind":%q,"args":%s}`+"\n", request.Kind, request.Args)
}

func plainJSON(n int) []byte { return requestJSON(plain(n)) }

func writeFile(_ context.Context, s *site, jobs int) error {
	var lines []byte
	for n := range jobs {
		lines = append(lines, plainJSON(n)...)
	}
	return os.WriteFile(s.path(jobsFile), lines, 0o600)
}

func enqueueFile(ctx context.Context, s *site, _ int) error {
	_, err := s.produce(ctx, "enqueue", "--file", jobsFile)
	return err
}

func enqueueByCommands(ctx context.Context, s *site, jobs int) error {
	return share(jobs, 2, func(n int) error {
		_, err := s.produce(ctx, "enqueue", noop.Name(), string(plain(n).Args))
		return err
	})
}

func enqueueInOneStatement(ctx context.Context, s *site, jobs int) error {
	_, err := s.pool.Exec(ctx, "select warren.enqueue('noop') from generate_series(1, $1::int)", jobs)
	return err
}

func enqueueFromConnections(ctx context.Context, s *site, jobs int) error {
	return share(jobs, singleCallers, func(n int) error {
		_, err := s.pool.Exec(ctx, enqueueSQL, n)
		return err
	})
}

func postEach(request func(n int) warren.Request) step {
	return func(ctx context.Context, s *site, jobs int) error {
		return share(jobs, singleCallers, func(n int) error {
			_, err := s.server.call(ctx, http.MethodPost, "/v1/jobs", requestJSON(request(n)), http.StatusCreated)
			return err
		})
	}
}

func postInBulk(ctx context.Context, s *site, jobs int) error {
	return inChunks(jobs, chunk, 2, plainJSON, func(requests [][]byte) error {
		body := fmt.Appendf(nil, `{"jobs":[%s]}`, bytes.Join(requests, []byte(",")))
		_, err := s.server.call(ctx, http.MethodPost, "/v1/jobs/bulk", body, http.StatusCreated)
		return err
	})
}

func submitToExchange(ctx context.Context, s *site, jobs int) error {
	conn, err := amqp.Dial(s.cfg.AMQPURL)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	s.work(ctx, 100, succeed)
	for n := range jobs {
		message := amqp.Publishing{Body: plainJSON(n), MessageId: fmt.Sprint(n), DeliveryMode: amqp.Persistent}
		if err := channel.PublishWithContext(ctx, s.cfg.Namespace+".submit", "", false, false, message); err != nil {
			return err
		}
	}
	return s.awaitOutcomes(ctx, warrenAMQP, jobs)
}
