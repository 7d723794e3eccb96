# Two servers behind nginx, with one journal on PostgreSQL. docs/container.md says how to start them.
name: nvhcf

x-server: &server
  build:
    context: ..
    args: [TORCH_INDEX]
  command: [serve, /models/shop.nvhcf, --host, 0.0.0.0, --port, "8000", --drain, "2"]
  environment:
    NVHCF_API_KEY: ${NVHCF_API_KEY:?Choose a key for the API}
    NVHCF_JOURNAL: postgresql://nvhcf@database/nvhcf
    PGPASSWORD: ${POSTGRES_PASSWORD:?Choose a password for the database}
  volumes:
    - ${MODELS:?Name the folder that holds shop.nvhcf}:/models:ro
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  depends_on:
    database: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as http; http.urlopen('http://127.0.0.1:8000/ready')"]
    interval: 5s
    start_period: 120s

services:
  server-1: *server
  server-2: *server

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: nvhcf
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - journal:/var/lib/postgresql/data
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nvhcf]
      interval: 5s

  proxy:
    image: nginx:stable
    ports: ["127.0.0.1:8000:80"]
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    restart: unless-stopped
    depends_on:
      server-1: { condition: service_healthy, restart: true }
      server-2: { condition: service_healthy, restart: true }

volumes:
  journal:
