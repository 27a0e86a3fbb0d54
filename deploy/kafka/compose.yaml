# docker compose -f deploy/kafka/compose.yaml up --build
name: streamfilter-kafka

services:
  kafka:
    image: apache/kafka:3.9.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1

  worker:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      args: {EXTRAS: "[kafka]"}
    command: [kafka, /etc/streamfilter/streamfilter.yaml]
    restart: unless-stopped
    depends_on: [kafka]
    deploy: {replicas: 2}
    volumes:
      - ./streamfilter.yaml:/etc/streamfilter/streamfilter.yaml:ro
