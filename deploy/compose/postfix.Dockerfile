FROM debian:trixie-slim
# Debian's security updates replace old versions, so a pinned one would soon fail to install.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates netbase postfix \
    && rm -rf /var/lib/apt/lists/*
COPY compose/main.cf /etc/postfix/main.cf
COPY postfix /usr/share/filterd
COPY compose/start-postfix /usr/local/bin/
RUN postconf -MX smtp/inet \
    && cat /usr/share/filterd/main.cf >> /etc/postfix/main.cf \
    && cat /usr/share/filterd/master.cf >> /etc/postfix/master.cf \
    && postconf -F '*/*/chroot = n' \
    && postconf -e 'maillog_file = /dev/stdout' 'inet_protocols = ipv4' 'filterd_milter ='
CMD ["start-postfix"]
