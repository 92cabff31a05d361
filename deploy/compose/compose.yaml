# A trial stack on one machine: a simulated plant, watched through Kafka. See docs/deploy.md.
name: ntlstream

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local} # rotates, unlike the default

x-ntlstream: &ntlstream
  <<: *confined
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  environment: &token
    NTLSTREAM_TOKEN: "${NTLSTREAM_TOKEN:?set it in .env to 16 or more random characters}"
  depends_on:
    kafka: {condition: service_healthy}

services:
  kafka:
    <<: *confined
    image: docker.io/apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9094
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9094
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_HEAP_OPTS: -Xmx512m
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]
      interval: 5s
      retries: 24

  plant:
    <<: *ntlstream
    init: true # as process 1, Python would ignore SIGTERM
    entrypoint: [python, simulated_plant.py]
    volumes:
      - ./plant.yaml:/etc/ntlstream/plant.yaml:ro
      - ./simulated_plant.py:/etc/ntlstream/simulated_plant.py:ro

  ntlstream:
    <<: *ntlstream
    command: [serve]
    stop_grace_period: 45s
    mem_limit: 4g
    ports: ["127.0.0.1:8642:8642"]
    volumes:
      - ./plant.yaml:/etc/ntlstream/plant.yaml:ro
      - state:/var/lib/ntlstream

  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.0
    environment: *token
    # Prometheus reads a token from a file, and not from the environment.
    entrypoint:
      - sh
      - -c
      - >-
        umask 077 && printf %s "$$NTLSTREAM_TOKEN" >/tmp/token &&
        exec prometheus --config.file=/etc/prometheus/prometheus.yml --storage.tsdb.path=/prometheus
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *confined
    image: docker.io/prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

volumes: {kafka: {}, state: {}, prometheus: {}, alertmanager: {}}
