# `make up` writes the two secrets to .env and starts this. More workers: docker compose up -d --scale worker=3
name: svmserve

x-svmserve: &svmserve
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  volumes:
    - models:/data/models
    - var:/data/var

x-storage: &storage
  SVMSERVE_DATABASE_URL: postgresql://svmserve:${POSTGRES_PASSWORD:?run make up, or set it in .env}@database/svmserve

services:
  api:
    <<: *svmserve
    command: [svmserve, serve, --host, 0.0.0.0, --port, "8000", --no-trainer]
    environment:
      <<: *storage
      SVMSERVE_ADMIN_KEY: ${SVMSERVE_ADMIN_KEY:?run make up, or set it in .env}
      SVMSERVE_API_KEY: ${SVMSERVE_API_KEY:-}
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8000
    depends_on:
      database: {condition: service_healthy}

  worker:
    <<: *svmserve
    command: [svmserve, worker]
    environment: *storage
    # The image's check asks the API, which a worker does not run. /metrics counts the workers that are alive.
    healthcheck: {disable: true}
    # The first container to mount a new volume fills it from the image, and two must not do so at once.
    depends_on:
      api: {condition: service_started}

  database:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: svmserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up, or set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, svmserve]
      interval: 2s
      retries: 30

volumes:
  models:
  var:
  database:
