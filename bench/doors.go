package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenjobs/warren/internal/devstack"
)

func requestJSON(n int) []byte { return fmt.Appendf(nil, `{"kind":"noop","args":{"n":%d}}`+"\n", n) }

func writeFile(_ context.Context, s *site, jobs int) error {
	var lines []byte
	for n := range jobs {
		lines = append(lines, requestJSON(n)...)
	}
	return os.WriteFile(filepath.Join(s.dir, "jobs.jsonl"), lines, 0o600)
}

func enqueueFile(ctx context.Context, s *site, _ int) error {
	return s.command(ctx, "producer", "enqueue", "--file", "jobs.jsonl").Run()
}

func startServer(ctx context.Context, s *site, _ int) error {
	port, err := devstack.FreePort()
	if err != nil {
		return err
	}
	s.address = fmt.Sprint("127.0.0.1:", port)
	if err := s.start(ctx, "producer", "serve"); err != nil {
		return err
	}
	for range 500 {
		var conn net.Conn
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", s.address); err == nil {
			return conn.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

func postJobs(ctx context.Context, s *site, jobs int) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	defer client.CloseIdleConnections()
	return callers(jobs, func(n int) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.address+"/v1/jobs", bytes.NewReader(requestJSON(n)))
		if err != nil {
			return err
		}
		request.Header.Set("Authorization", "Bearer "+s.cfg.Namespace)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return err
	})
}

func submitJobs(ctx context.Context, s *site, jobs int) error {
	conn, err := amqp.Dial(s.cfg.AMQPURL)
	if err != nil {
		return err
	}
	defer conn.Close()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return s.whileWorking(ctx, 100, func() error {
		for n := range jobs {
			message := amqp.Publishing{Body: requestJSON(n), MessageId: fmt.Sprint(n), DeliveryMode: amqp.Persistent}
			if err := channel.PublishWithContext(ctx, s.cfg.Namespace+".submit", "", false, false, message); err != nil {
				return err
			}
		}
		return s.until(ctx, "select exists (select from warren.jobs where id = $1)", jobs)
	})
}

// stockWorker drains with `warren-worker run`.
func stockWorker(kind string, slots int) func(context.Context, *site, int) error {
	return func(ctx context.Context, s *site, _ int) error {
		if err := os.WriteFile(filepath.Join(s.dir, "warren.toml"), []byte("[kinds.noop]\n"+kind), 0o600); err != nil {
			return err
		}
		s.slots = slots
		if err := s.start(ctx, "worker", "run"); err != nil {
			return err
		}
		return s.drained(ctx)
	}
}
