# The labels "nvidia" and "amd" name no particular GPU, so these run on whichever the machine has.
qwen2.5-bf16-nvidia-vllm: &nvidia
  image: vllm/vllm-openai:v0.27.1
  model: Qwen/Qwen2.5-0.5B-Instruct
  model-prefix: qwen2.5
  runner: nvidia
  precision: bf16
  framework: vllm
  multinode: false
  scenarios:
    fixed-seq-len:
    - isl: 512
      osl: 512
      search-space:
      - { tp: 1, conc-list: [4, 32] }

qwen2.5-bf16-nvidia-sglang:
  <<: *nvidia
  image: lmsysorg/sglang:v0.5.16-cu130
  framework: sglang

qwen2.5-bf16-amd-vllm:
  <<: *nvidia
  image: vllm/vllm-openai-rocm:v0.27.1
  runner: amd
