# One machine, with everything. docs/guides/deploy.md has the steps.
name: scorestream

x-scorestream: &scorestream
  image: scorestream:0.1.0
  pull_policy: never # it is built here, by the service `token`
  environment:
    SCORESTREAM_BROKERS: kafka:19092
    SCORESTREAM_STORE: postgresql://scorestream@postgres/scorestream
    SCORESTREAM_STATE_DIR: /var/cache/scorestream
    PGPASSWORD: ${STORE_PASSWORD:?see docs/guides/deploy.md}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      start_period: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/guides/deploy.md}
      STORE_PASSWORD: ${STORE_PASSWORD:?see docs/guides/deploy.md}
      VIEWS_PASSWORD: ${VIEWS_PASSWORD:?see docs/guides/deploy.md}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./postgres/roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
    ports: ["127.0.0.1:5432:5432"]
    shm_size: 256m
    healthcheck:
      # Over TCP, since the server that runs roles.sql listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 60s

  # Makes the store and Prometheus's token: off loopback, no request is answered without one.
  token:
    <<: *scorestream
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    entrypoint: [sh, -c]
    command: ["test -s token || scorestream tokens create prometheus --role viewer --role kafka_admin > token"]
    volumes: ["token:/var/lib/scorestream"]
    depends_on:
      postgres: {condition: service_healthy}

  grants:
    image: postgres:17
    user: postgres
    environment:
      PGPASSWORD: ${STORE_PASSWORD:?see docs/guides/deploy.md}
    command: [psql, "postgresql://scorestream@postgres/scorestream", --set, ON_ERROR_STOP=1, --file, /grants.sql]
    volumes: ["./postgres/grants.sql:/grants.sql:ro"]
    depends_on:
      token: {condition: service_completed_successfully}

  worker:
    <<: *scorestream
    restart: unless-stopped
    deploy: {replicas: 2}
    stop_grace_period: 60s
    volumes:
      - ${DEFINITIONS:?the folder that holds scorestream.yaml}:/etc/scorestream:ro
      - /var/cache/scorestream # local state. It has no name, so that each worker gets its own
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8420/readyz')"]
      start_period: 60s
    depends_on:
      kafka: {condition: service_healthy}
      token: {condition: service_completed_successfully}

  # Workers cannot share one published port, so the pages have a process of their own.
  pages:
    <<: *scorestream
    restart: unless-stopped
    command: [serve]
    volumes: [/var/cache/scorestream]
    ports: ["127.0.0.1:8420:8420"]
    depends_on:
      token: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
      - token:/var/lib/scorestream:ro
    ports: ["127.0.0.1:9090:9090"]
    depends_on:
      token: {condition: service_completed_successfully}

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/guides/deploy.md}
      VIEWS_PASSWORD: ${VIEWS_PASSWORD:?see docs/guides/deploy.md}
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      grants: {condition: service_completed_successfully}

volumes: {kafka: {}, postgres: {}, prometheus: {}, grafana: {}, token: {}}
