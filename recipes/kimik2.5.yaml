kimik2.5:
  extends: vllm
  env: {PYTHONNOUSERSITE: 1}
  args:
    max-num-seqs: "{{ conc }}"
    reasoning-parser: kimi_k2
    tool-call-parser: kimi_k2
    compilation-config.pass_config.fuse_allreduce_rms: "true"
    trust-remote-code: true
    enable-prefix-caching: false

kimik2.5-int4-b200:
  extends: kimik2.5
  configs: [kimik2.5-int4-b200-vllm]
  env: {VLLM_USE_FLASHINFER_MOE_INT4: 1}
  args: {gpu-memory-utilization: 0.95}

kimik2.5-int4-b300:
  extends: kimik2.5-int4-b200
  configs: [kimik2.5-int4-b300-vllm]

kimik2.5-fp4-b200:
  extends: kimik2.5
  configs: [kimik2.5-fp4-b200-vllm]
  env:
    TORCH_CUDA_ARCH_LIST: "10.0"
    VLLM_FLASHINFER_AUTOTUNE_SKIP_OPS: ""
    VLLM_MEMORY_PROFILER_ESTIMATE_CUDAGRAPHS: 0
    VLLM_USE_V2_MODEL_RUNNER: 0
  args:
    gpu-memory-utilization: 0.90
    kv-cache-dtype: fp8
    max-cudagraph-capture-size: "{{ conc * 2 }}"
    stream-interval: 32
    attention-config: {mla_prefill_backend: FLASHINFER, use_prefill_query_quantization: true}
    linear-backend: flashinfer_cutlass
  when:
    - if: dp_attn
      args: {gpu-memory-utilization: 0.80, prefill-schedule-interval: 4}
