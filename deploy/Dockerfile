# Build it from the root of the checkout: docker build -f deploy/Dockerfile -t tollgate:0.2.0 .
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN make build
RUN target/release/tollgate precompile --output /precompiled

FROM debian:bookworm-slim
# For registries.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/tollgate /usr/local/bin/
COPY --from=build /precompiled /usr/local/lib/tollgate
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/tollgate
ENV TOLLGATE_STATE_DIR=/var/lib/tollgate TOLLGATE_PRECOMPILED_DIR=/usr/local/lib/tollgate
USER 65532:65532
EXPOSE 8443 9440
ENTRYPOINT ["tollgate"]
