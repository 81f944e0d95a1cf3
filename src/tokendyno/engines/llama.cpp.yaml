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
