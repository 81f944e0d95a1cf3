smollm2-q8_0-cpu-llama.cpp:
  image: conda:llama.cpp=9222=cpu*
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  model-prefix: smollm2
  runner: cpu
  precision: q8_0
  framework: llama.cpp
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 32
      osl: 24
      search-space:
      - { tp: 1, conc-start: 1, conc-end: 8 }
