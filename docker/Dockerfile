# The server and the command line. From the top of the checkout:
#   docker build --file docker/Dockerfile --tag shardplan .
# BASE is any system that ./dev supports: Debian 12 or 13, or Ubuntu 24.04.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# The toolchain has a layer of its own, which a change to the sources leaves cached.
COPY dev ./
COPY tools/package/commands.sh tools/package/
RUN ./dev package prepare
COPY . .
RUN ./dev package deb

FROM ${BASE}
# The package names its own libraries, so nothing here depends on the base's release.
COPY --from=build /src/dist/*.deb /tmp/
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends /tmp/*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/* /var/cache/apt/* \
    && install -d -o 65532 -g 65532 /run/shardplan

# Numeric, so that Kubernetes can tell that it is not root.
USER 65532:65532
# A published port cannot reach the container's loopback.
ENV SHARDPLAN_SERVER_LISTEN=0.0.0.0:50051
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["shardplan", "health"]
ENTRYPOINT ["shardplan-server"]
