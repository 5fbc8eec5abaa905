# docker build -t tensord .                           For NVIDIA's GPUs
# docker build -t tensord:vulkan --target vulkan .    For AMD's and Intel's, or the CPU alone
ARG CUDA=13.0.1

FROM nvidia/cuda:${CUDA}-devel-ubuntu24.04 AS build
WORKDIR /src
COPY tools/install-packages tools/
RUN tools/install-packages build deb
COPY . .
RUN make deb CMAKE_FLAGS="-DTENSORD_CUDA=ON -DTENSORD_TESTS=OFF -DTENSORD_BENCHMARKS=OFF"
RUN mkdir /out && cp build/tensord_*.deb /out/tensord.deb && cp deploy/docker/install /out
RUN cp -a /usr/local/cuda/lib64/libnvrtc.so.* /usr/local/cuda/lib64/libnvrtc-builtins.so.* \
    /usr/local/cuda/lib64/libcublasLt.so.* /out

FROM ubuntu:24.04 AS vulkan
RUN --mount=from=build,source=/out,target=/out /out/install mesa-vulkan-drivers
ENV TENSORD_LISTEN=0.0.0.0:7447 TENSORD_METRICS_LISTEN=0.0.0.0:9447 \
    TENSORD_STATE_DIR=/var/lib/tensord XDG_CONFIG_HOME=/etc
USER 7447:7447
EXPOSE 7447 9447
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["tensorctl", "health"]
ENTRYPOINT ["tensord"]
CMD ["--config", "/etc/tensord/tensord.toml"]

FROM nvidia/cuda:${CUDA}-base-ubuntu24.04 AS cuda
RUN --mount=from=build,source=/out,target=/out cp -a /out/lib* /usr/local/lib && /out/install
# Named, so that a container with no GPU says why and stops, and does not take the CPU.
ENV TENSORD_DEVICE=cuda
ENV TENSORD_LISTEN=0.0.0.0:7447 TENSORD_METRICS_LISTEN=0.0.0.0:9447 \
    TENSORD_STATE_DIR=/var/lib/tensord XDG_CONFIG_HOME=/etc
USER 7447:7447
EXPOSE 7447 9447
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["tensorctl", "health"]
ENTRYPOINT ["tensord"]
CMD ["--config", "/etc/tensord/tensord.toml"]
