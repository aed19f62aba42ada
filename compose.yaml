# Bursar and its PostgreSQL on one host. Put the three secrets, and any other setting, in .env: see docs/deployment.md.
services:
  bursar:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 70s
    ports: ['127.0.0.1:8787:8787']
    env_file: .env
    environment:
      DATABASE_URL: postgres://postgres:${POSTGRES_PASSWORD:?Set it in .env}@postgres/bursar
      BURSAR_ADMIN_TOKEN: ${BURSAR_ADMIN_TOKEN:?Set it in .env}
      BURSAR_SECRET: ${BURSAR_SECRET:?Set it in .env}
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: bursar
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ['postgres:/var/lib/postgresql/data']
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 30

volumes:
  postgres:
