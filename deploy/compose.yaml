# A filtering gateway in front of the server that has the mailboxes. docs/docker.md explains it.
#
# The three programs share one network namespace and communicate over its loopback, as they would on one host. So the ports
# that relay, 10025 and 10026, cannot be reached from any other container or machine.
services:
  # Owns the namespace, so that each of the others can restart alone.
  network:
    image: debian:trixie-slim
    command: [sleep, infinity]
    init: true
    user: "65534"
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    ports:
      - "25:25"
      - "127.0.0.1:8025:8025"
      - "127.0.0.1:9090:9090"

  postfix:
    build:
      context: .
      dockerfile: compose/postfix.Dockerfile
    network_mode: service:network
    environment:
      MAIL_HOSTNAME: ${MAIL_HOSTNAME:?the name in your MX record, such as mx.example.org}
      MAIL_DOMAINS: ${MAIL_DOMAINS:?the domains to take mail for, such as example.org}
      MAILBOX_SERVER: ${MAILBOX_SERVER:?where filtered mail goes, such as [imap.example.org]:25}
    volumes:
      - queue:/var/spool/postfix
    depends_on: [filterd]
    restart: unless-stopped

  filterd:
    build: ..
    init: true
    network_mode: service:network
    volumes:
      - state:/var/lib/filterd
      - ./compose/filterd.yaml:/etc/filterd/filterd.yaml:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 35s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    network_mode: service:network
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - metrics:/prometheus
    restart: unless-stopped

volumes:
  queue:
  state:
  metrics:
