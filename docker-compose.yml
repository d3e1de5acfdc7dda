# Warren with its servers, on one machine. docs/containers.md explains it.
#
#     export WARREN_ADMIN_TOKEN=$(openssl rand -hex 32)
#     docker compose up --build --scale worker=3

name: warren

x-settings: &settings
  WARREN_MODE: ${WARREN_MODE:-amqp}
  WARREN_DATABASE_URL: postgres://app:${POSTGRES_PASSWORD:-app}@postgres:5432/app
  WARREN_AMQP_URL: amqp://app:${RABBITMQ_PASSWORD:-app}@rabbitmq:5672
  WARREN_STOMP_URL: stomp://app:${RABBITMQ_PASSWORD:-app}@rabbitmq:61613
  WARREN_METRICS_ADDR: ":9090"

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-long-running: &long-running
  <<: *confined
  restart: unless-stopped
  depends_on:
    migrate: { condition: service_completed_successfully }
  # Running jobs get WARREN_SHUTDOWN_GRACE (25 s), and the worker then needs a moment to end the rest and hand them back.
  stop_grace_period: 40s
  healthcheck:
    test: [CMD, warren-worker, health]
    interval: 10s
    timeout: 10s
    start_period: 30s

services:
  # Neither server is published on the host, because their default passwords are no secret.
  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: app # not "warren", whose own tables Postgres would put in Warren's schema
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-app}
    volumes:
      - postgres:/var/lib/postgresql # since 18, no longer its subfolder data
    shm_size: 256mb
    stop_grace_period: 1m
    healthcheck:
      # Over TCP, because the temporary server that sets up a new database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 5s
      start_period: 1m

  rabbitmq:
    image: rabbitmq:4.2
    restart: unless-stopped
    hostname: rabbitmq # its data is kept under this name, which would otherwise change with the container
    user: rabbitmq # a health check as root may create the Erlang cookie first, and the server could not read that
    environment:
      RABBITMQ_DEFAULT_USER: app
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:-app}
    configs:
      - { source: rabbitmq-plugins, target: /etc/rabbitmq/enabled_plugins }
    volumes:
      - rabbitmq:/var/lib/rabbitmq
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, rabbitmqctl, await_startup, --timeout=10]
      interval: 10s
      timeout: 20s
      start_period: 1m

  migrate:
    <<: *confined
    build: { context: ., target: warren }
    command: [warren-worker, migrate]
    environment: *settings
    depends_on:
      postgres: { condition: service_healthy }
      rabbitmq: { condition: service_healthy } # it declares the exchanges, which STOMP workers cannot

  worker:
    <<: *long-running
    build: { context: ., target: python-example }
    command: [warren-worker, run]
    environment:
      <<: *settings
      WARREN_CONCURRENCY: ${WARREN_CONCURRENCY:-}

  dashboard:
    <<: *long-running
    build: { context: ., target: warren }
    command: [warren-producer, serve]
    environment:
      <<: *settings
      WARREN_HTTP_ADDR: ":8080"
      WARREN_ADMIN_TOKEN: ${WARREN_ADMIN_TOKEN:?make one with `openssl rand -hex 32`, and export it or put it in .env}
      WARREN_APP_TOKEN: ${WARREN_APP_TOKEN:-}
    ports:
      - 127.0.0.1:${DASHBOARD_PORT:-8080}:8080

configs:
  rabbitmq-plugins:
    content: "[rabbitmq_stomp]."

volumes:
  postgres:
  rabbitmq:
