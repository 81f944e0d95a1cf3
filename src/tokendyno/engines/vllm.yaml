# Checked with the argument parsers of vLLM 0.27.1 and 0.35.0, and a run of vllm-router 0.1.17.
vllm:
  engine:
    name: vllm
    dotted: true
    negatable: true
    not-negatable:
      [aggregate-engine-logging, data-parallel-multi-port-external-lb, disable-log-stats, grpc,
       headless]
    aliases:
      O: optimization-level
      ac: attention-config
      asc: api-server-count
      cc: compilation-config
      dc: diffusion-config
      dcp: decode-context-parallel-size
      device-memory-utilization: gpu-memory-utilization
      dp: data-parallel-size
      dpa: data-parallel-address
      dpb: data-parallel-backend
      dpe: data-parallel-external-lb
      dph: data-parallel-hybrid-lb
      dpl: data-parallel-size-local
      dpm: data-parallel-multi-port-external-lb
      dpn: data-parallel-rank
      dpp: data-parallel-rpc-port
      dpr: data-parallel-start-rank
      ep: enable-expert-parallel
      n: nnodes
      pcp: prefill-context-parallel-size
      pp: pipeline-parallel-size
      q: quantization
      r: node-rank
      sc: speculative-config
      tp: tensor-parallel-size
    context: number('max-model-len')
    gpus: >-
      number('tensor-parallel-size', 1) * number('data-parallel-size', 1)
      * number('pipeline-parallel-size', 1) * number('prefill-context-parallel-size', 1)
  command: [vllm, serve, "{{ model_path }}"]
  ready: {timeout: 3600}
  args:
    served-model-name: "{{ model }}"
    host: "{{ host }}"
    port: "{{ port }}"
    tensor-parallel-size: "{{ 1 if dp_attn else tp }}"
    max-model-len: "{{ max_model_len }}"
  try:
    max-num-batched-tokens: [2048, 8192, 16384, 32768]
    max-num-seqs: [64, 256, 1024]
    gpu-memory-utilization: [0.85, 0.95]
    async-scheduling: [true, false]
  when:
    - if: dp_attn
      args: {data-parallel-size: "{{ tp }}"}
    - if: ep > 1
      args: {enable-expert-parallel: true}
    - if: pp > 1
      args: {pipeline-parallel-size: "{{ pp }}"}
    - if: dcp_size > 1
      args: {decode-context-parallel-size: "{{ dcp_size }}"}
    - if: pcp_size > 1
      args: {prefill-context-parallel-size: "{{ pcp_size }}"}
    - if: profile and version and version < (0, 13)
      env: {VLLM_TORCH_PROFILER_DIR: "{{ profile }}"}
    - if: profile and not (version and version < (0, 13))
      args: {profiler-config: {profiler: torch, torch_profiler_dir: "{{ profile }}"}}
    - if: nodes > 1
      args:
        nnodes: "{{ nodes }}"
        node-rank: "{{ node_rank }}"
        master-addr: "{{ leader.host }}"
        master-port: "{{ leader.ports.master }}"
      follower-args: [--headless]
    - if: nodes > 1 and dp_attn
      args:
        data-parallel-address: "{{ leader.host }}"
        data-parallel-rpc-port: "{{ leader.ports.rpc }}"

vllm-nixl:
  extends: vllm
  args:
    kv-transfer-config:
      kv_connector: NixlConnector
      kv_role: "{{ 'kv_producer' if role == 'prefill' else 'kv_consumer' }}"
  env:
    VLLM_NIXL_SIDE_CHANNEL_HOST: "{{ address }}"
    VLLM_NIXL_SIDE_CHANNEL_PORT: "{{ ports.nixl }}"

vllm-pd:
  roles:
    prefill: vllm-nixl
    decode: vllm-nixl
    router:
      command: [vllm-router]
      args:
        vllm-pd-disaggregation: true
        host: "{{ host }}"
        port: "{{ port }}"
        prometheus-port: "{{ ports.metrics }}"
        prefill: "{{ roles.prefill.urls | batch(1) | list }}"
        decode: "{{ roles.decode.urls | batch(1) | list }}"
        disable-retries: true  # A request that is sent again would hide a failure.

about:
  spellings: [vllm]
  starts: 'vllm( serve\b|\.entrypoints)'
  packages: [vllm]
  variables: ["VLLM_*"]
  metrics:
    prompt_tokens: ["vllm:prompt_tokens_total"]
    output_tokens: ["vllm:generation_tokens_total"]
    cached_tokens: ["vllm:prefix_cache_hits_total", "vllm:gpu_prefix_cache_hits_total"]
    preemptions: ["vllm:num_preemptions_total"]
    drafts: ["vllm:spec_decode_num_drafts_total"]
    draft_tokens: ["vllm:spec_decode_num_draft_tokens_total"]
    accepted_tokens: ["vllm:spec_decode_num_accepted_tokens_total"]
    running: ["vllm:num_requests_running"]
    queue: ["vllm:num_requests_waiting"]
    # From 0 to 1, despite their names.
    kv_usage: ["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"]
