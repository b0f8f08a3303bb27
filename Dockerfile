# docker build -t localhost/portwatch:0.2.0 .
# docker buildx build --platform linux/amd64,linux/arm64 ...

# The compiler runs on the builder's own processor, so another platform needs no emulation.
FROM --platform=$BUILDPLATFORM docker.io/library/rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
RUN deploy/build-root "$TARGETARCH" /root-files

# deploy/package puts its own build in place of this stage.
FROM scratch AS files
COPY --from=build /root-files/ /

FROM scratch
LABEL org.opencontainers.image.title="portwatch" \
      org.opencontainers.image.description="Explains why a Kubernetes pod cannot bind its port, and why calls fail"
COPY --from=files / /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/portwatch"]
