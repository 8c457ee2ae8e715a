# GUARD_ADMIN_TOKEN=choose-one docker compose -f deploy/compose.yaml up --build
# Every port is published on loopback only. docs/deployment.md says how to put a real bot behind it.
name: capitulation-guard

services:
  guard:
    build: ..
    environment:
      GUARD_UPSTREAM: http://demo:8000
      GUARD_STORE: redis://redis:6379/0
      GUARD_ACTION: ${GUARD_ACTION:-flag}
      # Without one, the review page, /turns and /action stay closed.
      GUARD_ADMIN_TOKEN: ${GUARD_ADMIN_TOKEN:-}
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9464:9464"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than the drain timeout, so that open streams finish.
    stop_grace_period: 130s
    restart: unless-stopped
    depends_on:
      redis: {condition: service_healthy}

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
    restart: unless-stopped

  # A scripted shop bot, its customers, and a receiver that prints alerts.
  demo:
    image: python:3.11-slim
    command: [python, -u, /demo/shop.py, --host, 0.0.0.0, --guard, "http://guard:8080"]
    user: nobody
    init: true
    volumes: ["./demo:/demo:ro"]
    ports: ["127.0.0.1:8000:8000"]
    read_only: true

  prometheus:
    image: prom/prometheus:v2.53.4
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes: ["./prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro", "alertmanager:/alertmanager"]
    ports: ["127.0.0.1:9093:9093"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      # Anyone on this machine may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/dashboard.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/guard.yml:ro
      - ./grafana/dashboard.json:/etc/dashboards/dashboard.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  redis:
  prometheus:
  alertmanager:
