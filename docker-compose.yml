# Settings and secrets come from .env, and no secret has a default: see docs/deploying.md.

x-signoff: &signoff
  build: .
  env_file: .env
  environment:
    DATABASE_URL: postgresql://signoff:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/signoff
    REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    SIGNOFF_SECRET_KEY: ${SIGNOFF_SECRET_KEY:?set it in .env}
    SIGNOFF_URL: ${SIGNOFF_URL:?set it in .env to the address that people use}
  volumes:
    - ./graphs:/srv/graphs:ro # all else that they share, uploaded files too, is in PostgreSQL
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-migrating: &after-migrating
  migrate:
    condition: service_completed_successfully
  redis:
    condition: service_started # both outlive its absence

services:
  postgres:
    image: postgres:15-bookworm
    command: [postgres, -p, "5432", -c, max_connections=300]
    environment:
      POSTGRES_USER: signoff
      POSTGRES_DB: signoff
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256mb
    healthcheck:
      # Over TCP, since the server that the image sets itself up with listens on a socket alone.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, signoff]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7.0-bookworm
    # It only wakes workers, so it saves nothing.
    command: [redis-server, --port, "6379", --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s
    restart: unless-stopped

  migrate:
    <<: *signoff
    command: [signoff, migrate]
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *signoff
    command: [signoff, web, --host, 0.0.0.0, --port, "8000"]
    ports:
      - "127.0.0.1:8000:8000" # for a reverse proxy on this machine
    depends_on: *after-migrating
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:8000/readyz')
      interval: 10s
      timeout: 10s
      start_period: 30s
    stop_grace_period: 15s
    restart: unless-stopped

  worker: # docker compose up -d --scale worker=3
    <<: *signoff
    command: [signoff, worker]
    depends_on: *after-migrating
    healthcheck:
      test: [CMD, signoff, worker, --check]
      interval: 30s
      timeout: 25s
      start_period: 30s
    stop_grace_period: 40s # a worker gives a send 25 s to be answered: killed sooner, it leaves the outcome unknown
    restart: unless-stopped

volumes:
  postgres:
