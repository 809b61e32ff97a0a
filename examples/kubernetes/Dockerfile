# From the repository's root: docker build -f examples/kubernetes/Dockerfile -t perfscale .
FROM rust:1-bookworm AS build
COPY . /src
# Add `--features kafka` for Kafka.
RUN cargo install --locked --path /src --root /out

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin/perfscale /usr/local/bin/
USER 65534:65534
ENTRYPOINT ["perfscale"]
