# All these images need the same C library.
ARG BUILD_IMAGE=docker.io/library/rust:1.100-trixie
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot
ARG IPMI_IMAGE=docker.io/library/debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
# A Cargo profile. `dev` builds sooner and runs slower.
ARG PROFILE=release
WORKDIR /src
COPY . .
# Cargo puts the dev profile in target/debug.
RUN cargo build --locked --workspace --bin wattplan --profile "${PROFILE}" \
    && install --strip "target/$(echo "${PROFILE}" | sed 's/^dev$/debug/')/wattplan" /wattplan

# `--target with-ipmitool`, for servers that are switched by IPMI.
FROM ${IPMI_IMAGE} AS with-ipmitool
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates ipmitool && rm -rf /var/lib/apt/lists
COPY --from=build /wattplan /usr/local/bin/wattplan
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/wattplan"]
CMD ["run"]

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title=wattplan org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /wattplan /usr/local/bin/wattplan
# A number, so that a kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/wattplan"]
CMD ["run"]
