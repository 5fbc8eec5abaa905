# The daemon on this machine's NVIDIA GPUs, with Prometheus and Grafana. See docs/deploying.md.
name: tensord

x-tensord: &tensord
  image: tensord
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  init:
    <<: *tensord
    build: ..
    entrypoint: [sh, -c, 'test -e /etc/tensord/tensord.toml || tensorctl init /etc/tensord --host tensord']
    network_mode: none
    volumes: ["config:/etc/tensord"]

  tensord:
    <<: *tensord
    depends_on:
      init: {condition: service_completed_successfully}
    restart: unless-stopped
    # Longer than the daemon's drain.
    stop_grace_period: 35s
    ports: ["127.0.0.1:7447:7447"]
    volumes: ["config:/etc/tensord:ro", "state:/var/lib/tensord"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./prometheus:/etc/prometheus:ro", "metrics:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to the password for Grafana's admin}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/tensord.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/tensord.yaml:ro
      - ./grafana/tensord.json:/etc/grafana/dashboards/tensord.json:ro
      - grafana:/var/lib/grafana

volumes: {config: {}, state: {}, metrics: {}, grafana: {}}
