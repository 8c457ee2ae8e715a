FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY guard guard
COPY models models
RUN python -m venv /opt/guard && /opt/guard/bin/pip install --no-cache-dir ".[redis]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-create-home guard && install -d -o guard -g guard /data
COPY --from=build /opt/guard /opt/guard
# Several workers sum their metrics through TMPDIR, and /dev/shm stays writable on a read-only root.
ENV PATH=/opt/guard/bin:$PATH \
    TMPDIR=/dev/shm \
    GUARD_HOST=0.0.0.0 \
    GUARD_ADMIN_HOST=0.0.0.0 \
    GUARD_ADMIN_PORT=9464 \
    GUARD_STORE=sqlite:////data/guard.db
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080 9464
# Not urllib, which would send this through any HTTP_PROXY that is meant for the upstream.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ['GUARD_ADMIN_PORT']); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["guard"]
CMD ["serve"]
