minimaxm3-fp4-b300:
  extends: vllm
  configs: [minimaxm3-fp4-b300-vllm]
  env:
    VLLM_ENGINE_READY_TIMEOUT_S: 3600
    VLLM_FLOAT32_MATMUL_PRECISION: high
  args:
    attention-config.indexer_kv_dtype: fp8
    gpu-memory-utilization: 0.95
    kv-cache-dtype: fp8
    block-size: 128
    language-model-only: true
    max-cudagraph-capture-size: 2048
    max-num-batched-tokens: "{{ isl * 2 }}"
    stream-interval: 20
    enable-prefix-caching: false
    trust-remote-code: true
  when:
    - if: conc < 64
      args:
        enable-chunked-prefill: false
        attention-config.minimax_m3_msa_decode_backend: cutlass
