# From the repository's root: docker build --file deploy/Dockerfile --tag scorestream:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY streams streams
COPY topics topics
RUN python -m venv /opt/scorestream \
 && /opt/scorestream/bin/pip install --no-cache-dir --compile --constraint requirements.lock '.[avro,forecasts,msk,protobuf]'

FROM python:3.11-slim
# The base image ships its standard library without bytecode, and nothing can write it later.
RUN python -m compileall -q -x '/test/|/tests/|/site-packages/' /usr/local/lib/python3.11 \
 && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/scorestream scorestream \
 && chmod 755 /var/lib/scorestream \
 && install --directory --owner scorestream --group scorestream --mode 700 /var/cache/scorestream
COPY --from=build /opt/scorestream /opt/scorestream
ENV PATH=/opt/scorestream/bin:$PATH \
    SCORESTREAM_CONFIG=/etc/scorestream/scorestream.yaml \
    SCORESTREAM_STORE=sqlite:////var/lib/scorestream/scorestream.db \
    SCORESTREAM_STATE_DIR=/var/cache/scorestream \
    SCORESTREAM_HTTP=0.0.0.0:8420
USER 10001:10001
WORKDIR /var/lib/scorestream
EXPOSE 8420
ENTRYPOINT ["scorestream"]
CMD ["run"]
