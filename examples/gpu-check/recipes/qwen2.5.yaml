qwen2.5-vllm:
  extends: vllm
  configs: ["qwen2.5-*-vllm"]

qwen2.5-sglang:
  extends: sglang
  configs: ["qwen2.5-*-sglang"]
