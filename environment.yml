# The toolchain. ./dev creates it in .toolchain, and updates it when this file changes.
name: weft
channels:
  - conda-forge
dependencies:
  # Compiler and build
  - clangxx=21.1.8
  - lld=21.1.8
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - sysroot_linux-64=2.34
  # Libraries
  - mlir=21.1.8
  - llvmdev=21.1.8
  - libonnx=1.22.0
  - libprotobuf=7.35.1
  - flatbuffers=25.12.19
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - indicators=2.3
  - xxhash=0.8.3
  - zlib=1.3.2
  - zstd=1.5.7
  # The server
  - libboost-headers=1.91.0
  - libgrpc=1.83.1
  - prometheus-cpp=1.3.0
  - simdjson=4.6.11
  # CUDA
  - cuda-version=13.0
  - cuda-nvrtc-dev=13.0.88
  - cuda-cudart-dev=13.0.96
  - cuda-driver-dev=13.0.96
  - cuda-nvtx-dev=13.0.85
  - cuda-nvdisasm=13.0.85
  - cuda-cuobjdump=13.0.85
  # Tests and lint
  - python=3.11
  - llvm-tools=21.1.8
  - clang-format=21.1.8
  - lit=22.1.1
  - gtest=1.18.0
  - shellcheck=0.11.0
  - ruff=0.16.9
  - mypy=2.3.0
  - traefik=3.7.1
