# FACESIEVE_TOKEN=... GRAFANA_PASSWORD=... docker compose -f deploy/compose.yaml up
name: facesieve
services:
  kafka:
    image: apache/kafka:3.9.0
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      retries: 12
  facesieve:
    build: { context: .., dockerfile: deploy/Dockerfile }
    depends_on:
      kafka: { condition: service_healthy }
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:50051:50051"]
    environment:
      FACESIEVE_KAFKA: kafka:19092
      FACESIEVE_TOKEN: ${FACESIEVE_TOKEN:?set FACESIEVE_TOKEN to a long random string}
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus:/etc/prometheus:ro"]
    secrets: [token]
  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/facesieve.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/facesieve.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/facesieve.json:ro
volumes:
  kafka:
secrets:
  token: { environment: FACESIEVE_TOKEN }
