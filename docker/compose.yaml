# docker compose --file docker/compose.yaml up planner    serves 127.0.0.1:50051
# docker compose --file docker/compose.yaml run example   plans Llama-3-8B through it
name: shardplan

x-confined: &confined
  image: shardplan
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  planner:
    <<: *confined
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      SHARDPLAN_SERVER_METRICS: 0.0.0.0:9464
      SHARDPLAN_SERVER_LOG_FORMAT: json
      SHARDPLAN_SERVER_DRAIN_SECONDS: "25"
    # Neither port asks who is calling, so only this host is given them.
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:9464:9464
    cpus: 2
    mem_limit: 2g
    stop_grace_period: 30s  # longer than the drain
    restart: unless-stopped

  example:
    <<: *confined
    profiles: [example]
    depends_on:
      planner:
        condition: service_healthy
    environment:
      SHARDPLAN_SERVER: planner:50051
    volumes:
      - ../examples:/examples:ro
    entrypoint: [shardplan]
    command: plan /examples/llama-3-8b.json --cluster h100:2x8 --global-batch 64 --seq-len 8192
