# TensorRT-LLM. Checked against tensorrt_llm/commands/serve.py.
trt:
  engine:
    name: trt
    separator: _
    negatable: [telemetry]
    aliases:
      config: extra_llm_api_options
      context_parallel_size: cp_size
      free_gpu_memory_fraction: kv_cache_free_gpu_memory_fraction
      generation_config: generation-config  # Unlike its others, this flag has a dash.
      moe_expert_parallel_size: ep_size
      pipeline_parallel_size: pp_size
      revision: hf_revision
      tensor_parallel_size: tp_size
    context: number('max_seq_len')
    gpus: number('tp_size', 1) * number('pp_size', 1) * number('cp_size', 1)
  # It spawns its other ranks through MPI, which inside a Slurm step needs a launcher of its own.
  command: [mpirun, -n, 1, --oversubscribe, --allow-run-as-root, trtllm-serve, "{{ model_path }}"]
  # Left to itself, Open MPI pins the front end of every launch on a node to the node's first core.
  env: {OMPI_MCA_hwloc_base_binding_policy: none, OMPI_MCA_rmaps_base_inherit: "1"}
  ready: {timeout: 3600}
  args:
    host: "{{ host }}"
    port: "{{ port }}"
    tp_size: "{{ tp }}"
    ep_size: "{{ ep }}"
    max_seq_len: "{{ max_model_len }}"
    extra_llm_api_options: "{{ files }}/options.yaml"
  try:
    max_num_tokens: [16384, 32768]
    max_batch_size: [128, 512]
    kv_cache_free_gpu_memory_fraction: [0.8, 0.95]
  files:
    options.yaml:
      enable_attention_dp: "{{ dp_attn }}"
  when:
    # NVIDIA's images add TensorRT to the library path in a file that bash reads as it starts.
    - if: image != 'host' and not image.startswith(('conda:', 'pip:'))
      command:
        [bash, -c, 'exec "$@"', bash,
         mpirun, -n, 1, --oversubscribe, --allow-run-as-root, trtllm-serve, "{{ model_path }}"]
    - if: version and version < (1,)
      args: {backend: pytorch}
    # A whole prompt must fit into one step, beside a token for each request that decodes. By
    # default a step holds 8,192 tokens, and a batch up to 2,048 requests.
    - if: isl and isl + 2048 > 8192
      args: {max_num_tokens: "{{ isl + 2048 }}"}
    - if: not isl
      files: {options.yaml: {enable_chunked_prefill: true}}
    - if: pp > 1
      args: {pp_size: "{{ pp }}"}
    - if: pcp_size > 1
      args: {cp_size: "{{ pcp_size }}"}

about:
  spellings: [trt, trtllm, trt-llm, tensorrt-llm]
  starts: 'trtllm-serve\b'
  packages: ["tensorrt[-_]llm"]
  variables: ["TRTLLM_*", "TLLM_*"]
  # With these, its mpirun would place ranks by Slurm's count of tasks, and start them with srun.
  misled_by: [SLURM_, PMI_, PMIX_]
  # It has no metrics by default: its /metrics is JSON, and its Prometheus page needs an option.
