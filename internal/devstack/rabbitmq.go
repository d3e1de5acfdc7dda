//go:build unix

package devstack

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// The ports of a RabbitMQ, by their place in its endpoint.
const (
	amqpPort = iota
	stompPort
	distributionPort
	portMapperPort
	rabbitMQPorts
)

// RabbitMQ is a private RabbitMQ node with the STOMP plugin on, and an Erlang port mapper of its own.
type RabbitMQ struct {
	// Settings are further lines of rabbitmq.conf for the next Start.
	Settings []string

	dir, bin           string
	endpoint           endpoint
	server, portMapper *process
}

// NewRabbitMQ prepares a node that keeps its data in dir, an absolute path.
func NewRabbitMQ(dir string) (*RabbitMQ, error) {
	bin, err := binDir("rabbitmq-server", rabbitMQPlaces)
	if err != nil {
		return nil, fmt.Errorf("RabbitMQ 3.10 or later is needed (the package is named rabbitmq-server): %w", err)
	}
	r := &RabbitMQ{dir: dir, bin: bin}
	r.endpoint, err = loadEndpoint(dir, rabbitMQPorts)
	return r, err
}

// AMQPURL is the URL of the default virtual host.
func (r *RabbitMQ) AMQPURL() string { return r.endpoint.url("amqp", r.endpoint.Ports[amqpPort], "") }

// STOMPURL is the URL of the default virtual host, through the STOMP plugin.
func (r *RabbitMQ) STOMPURL() string { return r.endpoint.url("stomp", r.endpoint.Ports[stompPort], "") }

// Start starts the node, on the same ports each time, and returns when both protocols accept connections.
func (r *RabbitMQ) Start(ctx context.Context) error {
	if err := r.writeConfig(); err != nil {
		return err
	}
	var err error
	if r.portMapper, err = r.launch(ctx, "epmd", portMapperPort); err != nil {
		return err
	}
	r.server, err = r.launch(ctx, filepath.Join(r.bin, "rabbitmq-server"), amqpPort, stompPort)
	return err
}

// Stop shuts the node down cleanly.
func (r *RabbitMQ) Stop() { r.end(syscall.SIGTERM) }

// Kill ends the node with SIGKILL.
func (r *RabbitMQ) Kill() { r.end(syscall.SIGKILL) }

// Wipe kills the node and deletes every queue, exchange and message.
func (r *RabbitMQ) Wipe() error {
	r.Kill()
	return os.RemoveAll(filepath.Join(r.dir, "data"))
}

// Control runs rabbitmqctl against the node and returns what it printed.
func (r *RabbitMQ) Control(ctx context.Context, args ...string) (string, error) {
	output, err := r.command(ctx, filepath.Join(r.bin, "rabbitmqctl"), args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("rabbitmqctl %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return string(output), nil
}

// MemoryAlarm raises or clears a memory alarm, under which the node blocks every connection that publishes.
func (r *RabbitMQ) MemoryAlarm(ctx context.Context, on bool) error {
	watermark := "0.4"
	if on {
		watermark = "0"
	}
	_, err := r.Control(ctx, "set_vm_memory_high_watermark", watermark)
	return err
}

func (r *RabbitMQ) end(signal syscall.Signal) {
	r.server.end(signal)
	r.portMapper.end(syscall.SIGKILL)
}

// launch starts a program and waits until it listens on the ports.
func (r *RabbitMQ) launch(ctx context.Context, program string, ports ...int) (*process, error) {
	p, err := spawn(r.command(context.WithoutCancel(ctx), program), filepath.Join(r.dir, "server.log"), syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	return p, p.await(ctx, func(ctx context.Context) error {
		for _, port := range ports {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address(r.endpoint.Ports[port]))
			if err != nil {
				return err
			}
			_ = conn.Close()
		}
		return nil
	})
}

func (r *RabbitMQ) writeConfig() error {
	config := append([]string{
		"listeners.tcp.1 = " + address(r.endpoint.Ports[amqpPort]),
		"stomp.listeners.tcp.1 = " + address(r.endpoint.Ports[stompPort]),
		"default_user = " + userName,
		"default_pass = " + r.endpoint.Password,
		"log.console.level = warning",
	}, r.Settings...)
	for name, content := range map[string]string{
		"rabbitmq.conf":     strings.Join(config, "\n") + "\n",
		"rabbitmq-env.conf": "",
		"enabled_plugins":   "[rabbitmq_stomp].\n",
	} {
		if err := os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (r *RabbitMQ) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = r.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"LC_ALL=C.UTF-8",
		"HOME=" + r.dir, // for the Erlang cookie
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + strconv.Itoa(r.endpoint.Ports[portMapperPort]),
		"RABBITMQ_DIST_PORT=" + strconv.Itoa(r.endpoint.Ports[distributionPort]),
		"RABBITMQ_NODENAME=warren@localhost",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_CTL_ERL_ARGS=-kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_SCHEDULER_BIND_TYPE=u", // it shares the cores with everything else
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(r.dir, "rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(r.dir, "rabbitmq.conf"),
		"RABBITMQ_CONFIG_FILES=" + filepath.Join(r.dir, "conf.d"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(r.dir, "advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(r.dir, "enabled_plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(r.dir, "data"),
		"RABBITMQ_LOG_BASE=" + r.dir,
		"RABBITMQ_LOGS=-",
		"RUNNING_UNDER_SYSTEMD=true", // makes the start script exec the node, so that our signals reach it
	}
	return cmd
}
