# docker compose -f deploy/compose.yaml up --build
# Then Grafana is at http://127.0.0.1:3000 and the live page at http://127.0.0.1:9464.
name: streamfilter

x-streamfilter: &streamfilter
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  depends_on: [mosquitto]

services:
  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./compose/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./mosquitto:/mosquitto/config/conf.d:ro
      - mosquitto:/mosquitto/data

  streamfilter:
    <<: *streamfilter
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./compose/streamfilter.yaml:/etc/streamfilter/streamfilter.yaml:ro
      - streamfilter:/data

  simulator:
    <<: *streamfilter
    command: [simulate, /etc/streamfilter/streamfilter.yaml, --entities, "20"]
    volumes:
      - ./compose/streamfilter.yaml:/etc/streamfilter/streamfilter.yaml:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/beliefs.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  mosquitto:
  streamfilter:
  prometheus:
