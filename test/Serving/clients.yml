# What `./dev clients` needs beside requirements.txt. ./dev creates it in build/clients.
name: weft-clients
channels:
  - conda-forge
dependencies:
  - python=3.11
  - sysroot_linux-64=2.39
  - libstdcxx
  - openssl=3
  - pip
  - pip:
      - huggingface_hub==2.8.0
      - onnxruntime==1.32.0
