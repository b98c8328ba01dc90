# The full image has the C compiler that the parsers need.
FROM python:3.15-trixie AS build
WORKDIR /src
COPY hatch_build.py pyproject.toml README.md LICENSE ./
COPY filterd filterd
COPY models models
COPY deploy deploy
COPY systemd systemd
RUN python -m venv /opt/filterd \
    && /opt/filterd/bin/pip install --no-cache-dir '.[postgresql]'

FROM python:3.15-slim-trixie
# Debian's security updates replace old versions, so a pinned one would soon fail to install.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends libarchive13t64 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10025 --user-group --no-create-home --home-dir /var/lib/filterd --shell /usr/sbin/nologin filterd \
    && install -d -o 10025 -g 10025 -m 700 /var/lib/filterd
COPY --from=build /opt/filterd /opt/filterd
ENV PATH=/opt/filterd/bin:$PATH XDG_STATE_HOME=/var/lib
USER 10025:10025
VOLUME /var/lib/filterd
EXPOSE 8025 10025
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8025'); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["filterd"]
CMD ["serve", "--http", "0.0.0.0:8025"]
