# Redis, Jaeger and examples/orders. From the module's root:
#
#   HOLDFAST_ADMIN_TOKEN=choose-one docker compose -f ops/compose.yaml up --build
#
# The dashboard is then at http://127.0.0.1:7767, and Jaeger at http://127.0.0.1:16686.
name: holdfast
services:
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 1s
      retries: 30

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports: ["127.0.0.1:16686:16686"]

  orders:
    build:
      context: ..
      dockerfile: ops/Dockerfile
    environment:
      HOLDFAST_STORE: redis://redis:6379
      HOLDFAST_ADMIN: 0.0.0.0:7767
      HOLDFAST_ADMIN_TOKEN: ${HOLDFAST_ADMIN_TOKEN:?the dashboard needs a token, since it is not on loopback inside its container}
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    ports: ["127.0.0.1:7767:7767"]
    depends_on:
      redis: {condition: service_healthy}
      jaeger: {condition: service_started}
    restart: unless-stopped
    stop_grace_period: 30s # the drain timeout is 25 s

volumes:
  redis:
