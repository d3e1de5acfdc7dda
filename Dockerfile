# docker build --tag warren .                                   both binaries
# docker build --tag warren-python --target python-example .    a worker with a handler in Python

# Go cross-compiles, so an image for another platform is not compiled under emulation.
FROM --platform=$BUILDPLATFORM golang:1.26-trixie AS build
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOARCH=$TARGETARCH scripts/build.sh bin

FROM debian:trixie-slim AS warren
# The static tini lies beside the binaries, so that one COPY takes all three into an image of any distribution.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && cp /usr/bin/tini-static /usr/local/bin/tini \
    && useradd --uid 10001 --user-group warren
COPY --from=build /src/bin/ /usr/local/bin/
WORKDIR /app
# By number, because Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
# The orphans of command handlers fall to process 1, and a worker does not reap them. With -s, tini need not be process 1.
ENTRYPOINT ["tini", "-s", "--"]
CMD ["warren-worker", "run"]

# The pattern for an image of your own: your language's base, Warren's programs, your handlers.
FROM python:3.14-slim-trixie AS python-example
RUN useradd --uid 10001 --user-group warren
COPY --from=warren /usr/local/bin/ /usr/local/bin/
WORKDIR /app
COPY --chown=10001:10001 deploy/python/ ./
USER 10001:10001
ENTRYPOINT ["tini", "-s", "--"]
CMD ["warren-worker", "run"]

# The last stage is what a build without --target gives.
FROM warren
