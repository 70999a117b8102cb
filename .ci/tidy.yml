# clang-tidy, which ./dev lint installs beside the toolchain. From version 22 it skips system headers,
# and so takes a third of the time, but it cannot share an environment with LLVM 21.
name: weft-tidy
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.0 # For its built-in headers, and to precompile those of MLIR
