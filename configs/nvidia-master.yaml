kimik2.5-int4-b200-vllm:
  image: vllm/vllm-openai:v0.25.0
  model: moonshotai/Kimi-K2.5
  model-prefix: kimik2.5
  runner: b200
  precision: int4
  framework: vllm
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 8192
      osl: 1024
      search-space:
      - { tp: 8, conc-start: 4, conc-end: 64 }

kimik2.5-int4-b300-vllm:
  image: vllm/vllm-openai:v0.25.0
  model: moonshotai/Kimi-K2.5
  model-prefix: kimik2.5
  runner: b300
  precision: int4
  framework: vllm
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 8192
      osl: 1024
      search-space:
      - { tp: 8, conc-start: 4, conc-end: 64 }
      - { tp: 4, conc-start: 4, conc-end: 64 }

kimik2.5-fp4-b200-vllm:
  image: vllm/vllm-openai:nightly-e2fa28594f7baad142a426b0b6a2cfe2c79201c7
  model: nvidia/Kimi-K2.5-NVFP4
  model-prefix: kimik2.5
  runner: b200
  precision: fp4
  framework: vllm
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 8192
      osl: 1024
      search-space:
      - { tp: 8, conc-start: 1, conc-end: 512 }
      - { tp: 4, conc-start: 1, conc-end: 512 }
      - { tp: 8, ep: 8, conc-start: 1, conc-end: 512 }
      - { tp: 4, ep: 4, conc-start: 1, conc-end: 512 }
      - { tp: 8, ep: 8, dp-attn: true, conc-list: [512, 1024] }

minimaxm3-fp4-b300-vllm:
  image: vllm/vllm-openai:nightly-5e35a6f4f9bbc217c599692157ca985c894373f7
  model: nvidia/MiniMax-M3-NVFP4
  model-prefix: minimaxm3
  runner: b300
  precision: fp4
  framework: vllm
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 8192
      osl: 1024
      search-space:
      - { tp: 8, conc-list: [1, 2] }
      - { tp: 4, conc-list: [1, 2] }
      - { tp: 2, conc-start: 4, conc-end: 256 }
      - { tp: 2, ep: 2, dp-attn: true, conc-list: [512] }
