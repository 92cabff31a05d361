# From the repository's root: docker build -f deploy/Dockerfile -t ntlstream .
FROM docker.io/library/python:3.11-slim-bookworm

# The base image has no bytecode, and a read-only container cannot keep any. pip compiles the rest.
RUN python -m compileall -q /usr/local/lib/python3.11

# PyPI's torch brings gigabytes of CUDA. It has a layer of its own, which a new ntlstream reuses.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --index-url "$TORCH_INDEX" torch

COPY . /usr/src/ntlstream
RUN pip install --no-cache-dir '/usr/src/ntlstream[avro,aws,opcua,sparkplug]' \
    && useradd --uid 10001 --home-dir /var/lib/ntlstream --shell /usr/sbin/nologin ntlstream \
    && install -d -m 700 -o ntlstream -g ntlstream /var/lib/ntlstream

# Compiled code is kept there or nowhere: numba's next choice is the user's home, the state folder.
ENV NUMBA_CACHE_DIR=/tmp/numba NUMBA_CACHE_LOCATOR_CLASSES=UserProvidedCacheLocator

# Mount plant.yaml here, with `state_dir: /var/lib/ntlstream`.
WORKDIR /etc/ntlstream
VOLUME /var/lib/ntlstream
USER 10001:10001
EXPOSE 8642
ENTRYPOINT ["ntlstream"]
CMD ["serve"]
