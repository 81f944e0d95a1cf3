qwen2.5-vllm:
  extends: vllm
  configs: ["qwen2.5-*-vllm"]
  args: {gpu-memory-utilization: 0.7}  # The default leaves no room for a desktop on the same GPU.

qwen2.5-sglang:
  extends: sglang
  configs: ["qwen2.5-*-sglang"]
