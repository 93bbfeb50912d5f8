name: nanscope
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.15  # onnxruntime has no wheel for 3.15
  - pip
  - pip:
      - .
