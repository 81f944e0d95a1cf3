# Checked against the --help of llama-server, build 9222.
llama.cpp:
  engine:
    name: llama.cpp
    negatable:
      [cache-idle-slots, cache-prompt, cont-batching, context-shift, direct-io, escape, jinja,
       kv-offload, kv-unified, log-prefix, log-timestamps, mmap, mmproj-auto, mmproj-offload,
       models-autoload, op-offload, perf, prefill-assistant, repack, skip-chat-parsing, slots,
       ui, ui-mcp-proxy, warmup, webui, webui-mcp-proxy]
    aliases:
      a: alias
      b: batch-size
      c: ctx-size
      cb: cont-batching
      cram: cache-ram
      ctk: cache-type-k
      ctv: cache-type-v
      fa: flash-attn
      gpu-layers: n-gpu-layers
      kvu: kv-unified
      m: model
      md: model-draft
      ngl: n-gpu-layers
      np: parallel
      sm: split-mode
      t: threads
      tb: threads-batch
      ts: tensor-split
      ub: ubatch-size
    # The slots divide the context, unless they share one cache.
    context: >-
      number('ctx-size', 0) // (1 if options.get('kv-unified') else max(number('parallel', 1), 1))
  command: [llama-server]
  args:
    model: "{{ gguf }}"
    alias: "{{ model }}"
    host: "{{ host }}"
    port: "{{ port }}"
    parallel: "{{ conc }}"
    ctx-size: "{{ max_model_len and conc * max_model_len }}"
    metrics: true
  try:
    flash-attn: ["on", "off"]
    ubatch-size: [64, 128, 1024]
    kv-unified: [true]

about:
  spellings: [llama.cpp, llamacpp]
  starts: 'llama-server\b'
  packages: ["llama[._-]cpp(?:[-_]python)?"]
  variables: ["LLAMA_*", "GGML_*"]
  metrics:
    uncached_tokens: ["llamacpp:prompt_tokens_total"]
    output_tokens: ["llamacpp:tokens_predicted_total"]
    cached_tokens: ["llamacpp:prompt_tokens_cached_total"]
    drafts: ["llamacpp:spec_decode_num_drafts_total"]
    draft_tokens: ["llamacpp:spec_decode_num_draft_tokens_total"]
    accepted_tokens: ["llamacpp:spec_decode_num_accepted_tokens_total"]
    running: ["llamacpp:requests_processing"]
    queue: ["llamacpp:requests_deferred"]
    kv_usage: ["llamacpp:kv_cache_usage_ratio"]
