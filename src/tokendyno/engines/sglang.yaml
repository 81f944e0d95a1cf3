# Checked with the argument parsers of SGLang 0.5.16 and 1.0.1, and a run of sglang-router 0.3.2.
sglang:
  engine:
    name: sglang
    negatable:
      - allow-local-media-files
      - allow-private-media-hosts
      - dcp-replicate-q-proj
      - dllm-fdfo
      - enable-decoder-swa-bounded-replay
      - enable-dsa-fused-indexer
      - enable-flashmla-prefill-token-packing
      - enable-fused-qk-norm-rope
      - enable-megamoe-for-layernorm-sp
      - enable-tf32-matmul
      - enable-tp-lm-head-all-to-all
      - experts-shared-outer-loras
      - lora-strict-loading
      - mm-enable-dp-encoder
      - ple-offload-embedding
      - speculative-enable-w4a4-mxfp4-megamoe
    aliases:
      attention-context-parallel-size: attn-cp-size
      attention-data-parallel-size: attn-dp-size
      context-bucket: cuda-graph-prefill-max-context
      data-parallel-size: dp-size
      decode-context-parallel-size: dcp-size
      enable-hicache: enable-hierarchical-cache
      enable-rocm-allreduce-fusion: enable-aiter-allreduce-fusion
      ep: ep-size
      expert-parallel-size: ep-size
      hierarchical-sparse-attention-extra-config: hisparse-config
      model: model-path
      moe-data-parallel-size: moe-dp-size
      nccl-init-addr: dist-init-addr
      pipeline-parallel-size: pp-size
      speculative-draft-model: speculative-draft-model-path
      tensor-parallel-size: tp-size
      # Prefixes that argparse completes, and that many scripts use.
      dp: dp-size
      pp: pp-size
      tp: tp-size
    context: number('context-length')
    gpus: >-
      number('tp-size', 1) * number('pp-size', 1)
      * (1 if options.get('enable-dp-attention') else number('dp-size', 1))
  command: [python3, -m, sglang.launch_server]
  ready: {timeout: 3600}
  args:
    model-path: "{{ model_path }}"
    served-model-name: "{{ model }}"
    host: "{{ host }}"
    port: "{{ port }}"
    tensor-parallel-size: "{{ tp * pcp_size }}"  # SGLang's context groups lie inside this group.
    context-length: "{{ max_model_len }}"
    enable-metrics: true
  try:
    chunked-prefill-size: [4096, 16384, 32768]
    mem-fraction-static: [0.8, 0.9]
    schedule-conservativeness: [0.3]
    scheduler-recv-interval: [10, 30]
  when:
    - if: ep > 1
      args: {ep-size: "{{ ep }}"}
    - if: pp > 1
      args: {pipeline-parallel-size: "{{ pp }}"}
    - if: dcp_size > 1
      args: {dcp-size: "{{ dcp_size }}"}
    # The size alone makes the groups, but splits no prompt among them.
    - if: pcp_size > 1
      args: {attn-cp-size: "{{ pcp_size }}", enable-prefill-cp: true, cp-strategy: zigzag}
    # SGLang 1.0 refuses the older pair of flags.
    - if: dp_attn and version and version < (1,)
      args: {data-parallel-size: "{{ tp }}", enable-dp-attention: true}
    - if: dp_attn and not (version and version < (1,))
      args: {attn-dp-size: "{{ tp }}"}
    - if: profile
      env: {SGLANG_TORCH_PROFILER_DIR: "{{ profile }}"}
    - if: nodes > 1
      args:
        nnodes: "{{ nodes }}"
        node-rank: "{{ node_rank }}"
        dist-init-addr: "{{ leader.host }}:{{ leader.ports.dist }}"

sglang-transfer:
  extends: sglang
  args:
    disaggregation-mode: "{{ role }}"
    disaggregation-transfer-backend: "{{ kv_p2p_transfer }}"
  when:
    - if: role == 'prefill'
      args: {disaggregation-bootstrap-port: "{{ leader.ports.bootstrap }}"}

sglang-pd:
  roles:
    prefill: sglang-transfer
    decode: sglang-transfer
    router:
      command: [python3, -m, sglang_router.launch_router]
      ready: {path: /readiness}  # Its /health answers before it knows any worker.
      args:
        pd-disaggregation: true
        host: "{{ host }}"
        port: "{{ port }}"
        prometheus-host: "{{ host }}"
        prometheus-port: "{{ ports.metrics }}"
        prefill: "{{ zip(roles.prefill.urls, roles.prefill.workers | map(attribute='ports.bootstrap')) }}"
        decode: "{{ roles.decode.urls | batch(1) | list }}"
        disable-retries: true  # A request that is sent again would hide a failure.
        # Either would take a busy worker for a dead one, and measure the rest.
        disable-health-check: true
        disable-circuit-breaker: true

about:
  spellings: [sglang]
  starts: 'sglang(\.launch_server| serve)\b'
  packages: [sglang, "sgl[-_]kernel", "sglang[-_]kernel"]
  variables: ["SGLANG_*", "SGL_*"]
  metrics:
    prompt_tokens: ["sglang:prompt_tokens_total"]
    output_tokens: ["sglang:generation_tokens_total"]
    cached_tokens: ["sglang:cached_tokens_total"]
    preemptions: ["sglang:num_retracted_requests_total"]
    drafts: ["sglang:spec_verify_calls_total"]
    running: ["sglang:num_running_reqs"]
    queue: ["sglang:num_queue_reqs"]
    kv_usage: ["sglang:token_usage"]
    acceptance_rate: ["sglang:spec_accept_rate"]
    acceptance_length: ["sglang:spec_accept_length"]
  absent_until_counted: [cached_tokens, preemptions]
