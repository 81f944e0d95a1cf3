smollm2:
  extends: llama.cpp
  configs: [smollm2-q8_0-cpu-llama.cpp]
  args:
    # The same eight slots at every concurrency, so that all points share one server.
    parallel: 8
    ctx-size: "{{ 8 * max_model_len }}"
  workload:
    # Fewer than the usual 10 requests and 2 warm-ups a stream, so that a CPU is soon done.
    requests: "{{ conc * 4 }}"
    warmup: "{{ conc }}"
    # Some builds, such as 8646, pass over ignore_eos. This bans SmolLM2's three end tokens.
    extra-body: {logit_bias: [[0, false], [2, false], [4, false]]}
