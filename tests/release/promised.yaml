# What scripts may rely on. Add to it, and take nothing out.
flags:
  demo: ""
  init: "--github --source"
  doctor: "--json"
  plan: >
    --all-evals --arg --conc --env --evals-only --framework --image --json --max-conc --max-ep
    --max-tp --min-conc --model-prefix --multi-node --no-evals --precision --runner-node-filter
    --runner-type --scenario-type --seq-lens --since --single-node --step-size
  run: >
    --all-evals --arg --budget --conc --detach --env --evals-only --force --framework --image --json
    --max-age --max-conc --max-ep --max-tp --min-conc --model-prefix --multi-node --no-canary
    --no-evals --official --pr --precision --repeats --retries --runner-node-filter --runner-type
    --scenario-type --seq-lens --since --single-node --smoke --stall-timeout --step-size
  status: "--json"
  logs: "--follow -f"
  cancel: "--json"
  load: >
    --backend --base-url --burstiness --conc --dataset-name --disable-tqdm --duration --endpoint
    --extra-body --goodput --header --host --ignore-eos --isl --json --max-concurrency --max-failed
    --metadata --metric-percentiles --model --num-prompts --num-warmups --osl --percentile-metrics
    --port --profile --random-input-len --random-output-len --random-prefix-len --random-range-ratio
    --request-rate --result-dir --result-filename --salt --save-detailed --save-result --seed
    --served-model-name --stall-timeout --tokenizer --trace --trace-speed --trust-remote-code
    --use-chat-template --workers
  runs: "--json --pr"
  show: "--json --log"
  report: "--output -o"
  serve: "--host --port"
  cost: "--basis --interactivity --json --model --tokens --workload"
  compare: "--fail-on-regression --json --margin"
  ab: >
    --all-evals --arg --conc --env --evals-only --fail-on-regression --framework --image --json
    --margin --max-conc --max-ep --max-tp --min-conc --model-prefix --multi-node --no-evals
    --precision --repeats --rounds --runner-node-filter --runner-type --scenario-type --seq-lens
    --single-node --step-size
  bisect: "--arm --conc --images --json --margin --metric --repeats"
  search: >
    --arg --arm --by-rate --conc --duration --env --force --image --json --max --max-conc --min
    --min-conc --slo
  diff: "--base --format --head --json"
  changelog add: "--append-only --base --description --head --pr -m"
  changelog fix: "--base --pr"
  config bump: "--description --image --pr -m"
  config clone: "--description --image --pr --runner -m"
  config add: >
    --arg --conc --conc-end --conc-start --description --dp-attn --env --ep --extends --framework
    --image --model --model-prefix --pr --precision --runner --seq-lens --tp -m
  gate: >
    --author --base --base-settings --body-file --comments-file --format --head --json --pr --title
    --vllm-recipes
  github gate: ""
  github admit: "--label"
  github prepare: ""
  github sweep: "--max-age --repeats"
  github save: ""
  github promote: ""
  github link: ""
  github publish: ""
  promote: "--json"
  retract: "--json --reason"
  push: "--json"
  pull: "--json"
  import: >
    --conc --date --decode-gpus --dp-attn --ep --framework --gpus --hw --image --isl --json --model
    --model-prefix --osl --power-log --pp --precision --prefill-gpus --spec-decoding --tp
  export: "--format --json --kind --official --run --valid"
  matrix full-sweep: >
    --all-evals --conc --config-files --evals-only --framework --max-conc --max-ep --max-tp
    --min-conc --model-prefix --multi-node --no-evals --precision --runner-config
    --runner-node-filter --runner-type --scenario-type --seq-lens --single-node --step-size
  matrix test-config: >
    --all-evals --conc --config-files --config-keys --evals-only --framework --max-conc --max-ep
    --max-tp --min-conc --model-prefix --multi-node --no-evals --precision --runner-config
    --runner-node-filter --runner-type --scenario-type --seq-lens --single-node --step-size
keys:
  plan: >
    conc config dcp_size decode disagg dp_attn dram_utilization duration ep eval fingerprint
    framework gpus hw image isl kv_offload_backend kv_offloading kv_p2p_transfer launch launch.argv
    launch.env launch.files launch.id launch.image launch.patches launch.roles launch.roles.argv
    launch.roles.env launch.roles.files launch.roles.gpus launch.roles.image launch.roles.nodes
    launch.roles.patches launch.roles.role launch.roles.secrets launch.roles.setup
    launch.roles.workers launch.secrets launch.setup measured model model_prefix multinode osl
    pcp_size pp precision prefill recipe router runner scenario skip sources spec_decoding tp
    workload workload.burstiness workload.chat_template workload.extra_body workload.prefix_len
    workload.range_ratio workload.request_rate workload.requests workload.seed workload.tokenizer
    workload.trace workload.trace_sha256 workload.trace_speed workload.warmup
  doctor: "checks checks.check checks.fix checks.message checks.status"
  run: >
    evals evals.failed evals.measured evals.pending evals.reused evals.skipped failed gpu_seconds
    gpu_seconds.booting gpu_seconds.measuring gpu_seconds.saved gpu_seconds.wasted measured official
    pending reused run skipped state
  runs: >
    branch commit dirty failed finished gpu_seconds gpu_seconds.booting gpu_seconds.measuring
    gpu_seconds.saved gpu_seconds.wasted measured official pending pull_request retraction reused
    conclusion
    run skipped started state
  status: >
    evals evals.failed evals.measured evals.pending evals.reused evals.skipped failed gpu_seconds
    gpu_seconds.booting gpu_seconds.measuring gpu_seconds.saved gpu_seconds.wasted jobs measured
    official pending reused run skipped state
  export: >
    avg_power_w avg_total_gpu_power_w backend benchmark_end_time_unix benchmark_start_time_unix boot
    burstiness client client_cpu_share client_throughput_lag_share client_tpot_lag_share
    client_ttft_lag client_workers cluster commit completed conc config cpu_name date dcp_size
    disagg dp_attention dp_attn driver duration energy_reason engine ep failed failures fingerprint
    framework gpu_name gpus host hw id image infmax_model_prefix input_len_range input_throughput
    input_tput_per_all_gpus input_tput_per_gpu is_multinode isl joules_per_input_token
    joules_per_output_token joules_per_successful_query joules_per_total_token kind mean_e2el
    mean_intvty mean_itl mean_tpot mean_ttft median_e2el median_intvty median_itl median_tpot
    median_ttft messages method model model_revision num_prompts official osl output_len_range
    output_throughput output_tput_per_all_gpus output_tput_per_gpu p90_e2el p90_intvty p90_itl
    p90_tpot p90_ttft p99.9_e2el p99.9_intvty p99.9_itl p99.9_tpot p99.9_ttft p99_e2el p99_intvty
    p99_itl p99_tpot p99_ttft pcp_size peak_concurrency power_valid pp precision prefix_hit_rate
    reasons request_goodput request_rate request_throughput retracted run runner salt scenario seed
    server_kv_usage_max server_kv_usage_mean server_output_tokens server_preemptions
    server_prefix_hit_rate server_prompt_tokens server_queue_max server_queue_mean
    server_running_max server_running_mean shared_node spec_decoding std_e2el std_intvty std_itl
    std_tpot std_ttft steady_output_throughput timestamp tokenizer_id tokens_estimated
    tokens_per_chunk total_cached_tokens total_gpu_energy_j total_input_tokens total_output_tokens
    total_token_throughput tp tput_per_gpu valid version warnings
  show: >
    branch commit conclusion dirty failed finished first_failure gpu_seconds gpu_seconds.booting
    gpu_seconds.measuring gpu_seconds.saved gpu_seconds.wasted measured official pending points
    points.case points.config points.eval points.fingerprint points.measurements points.reason
    points.request_rate points.status points.task pull_request retraction reused rows
    rows.avg_power_w rows.avg_total_gpu_power_w rows.backend rows.benchmark_end_time_unix
    rows.benchmark_start_time_unix rows.boot rows.burstiness rows.client rows.client_cpu_share
    rows.client_throughput_lag_share rows.client_tpot_lag_share rows.client_ttft_lag
    rows.client_workers rows.cluster rows.commit rows.completed rows.conc rows.config rows.cpu_name
    rows.date rows.dcp_size rows.disagg rows.dp_attention rows.dp_attn rows.driver rows.duration
    rows.energy_reason rows.engine rows.ep rows.failed rows.failures rows.fingerprint rows.framework
    rows.gpu_name rows.gpus rows.host rows.hw rows.id rows.image rows.infmax_model_prefix
    rows.input_len_range rows.input_throughput rows.input_tput_per_all_gpus rows.input_tput_per_gpu
    rows.is_multinode rows.isl rows.joules_per_input_token rows.joules_per_output_token
    rows.joules_per_successful_query rows.joules_per_total_token rows.kind rows.mean_e2el
    rows.mean_intvty rows.mean_itl rows.mean_tpot rows.mean_ttft rows.median_e2el rows.median_intvty
    rows.median_itl rows.median_tpot rows.median_ttft rows.messages rows.method rows.model
    rows.model_revision rows.num_prompts rows.official rows.osl rows.output_len_range
    rows.output_throughput rows.output_tput_per_all_gpus rows.output_tput_per_gpu rows.p90_e2el
    rows.p90_intvty rows.p90_itl rows.p90_tpot rows.p90_ttft rows.p99.9_e2el rows.p99.9_intvty
    rows.p99.9_itl rows.p99.9_tpot rows.p99.9_ttft rows.p99_e2el rows.p99_intvty rows.p99_itl
    rows.p99_tpot rows.p99_ttft rows.pcp_size rows.peak_concurrency rows.power_valid rows.pp
    rows.precision rows.prefix_hit_rate rows.reasons rows.request_goodput rows.request_rate
    rows.request_throughput rows.retracted rows.run rows.runner rows.salt rows.scenario rows.seed
    rows.server_kv_usage_max rows.server_kv_usage_mean rows.server_output_tokens
    rows.server_preemptions rows.server_prefix_hit_rate rows.server_prompt_tokens
    rows.server_queue_max rows.server_queue_mean rows.server_running_max rows.server_running_mean
    rows.shared_node rows.spec_decoding rows.std_e2el rows.std_intvty rows.std_itl rows.std_tpot
    rows.std_ttft rows.steady_output_throughput rows.timestamp rows.tokenizer_id
    rows.tokens_estimated rows.tokens_per_chunk rows.total_cached_tokens rows.total_gpu_energy_j
    rows.total_input_tokens rows.total_output_tokens rows.total_token_throughput rows.tp
    rows.tput_per_gpu rows.valid rows.version rows.warnings run skipped started state
  promote: "left left_points promoted run stale"
  search: >
    best best.conc best.failure best.meets best.missed best.p99_ttft best.tput_per_gpu best.tries
    conc config measured objectives objectives.limit objectives.metric over request_rate reused run
    settled trials trials.conc trials.failure trials.meets trials.missed trials.p99_ttft
    trials.tput_per_gpu trials.tries
  cost: >
    interactivity measured_at model provisioned_joules_per_token series series.framework series.hw
    series.key series.label series.precision series.spec_decoding tput_per_gpu tput_per_mw
    usd_per_gpu_hr usd_per_mtok workload
  push: "copied damaged present"
  pull: "copied damaged present"
  diff: "added changes config dropped files gpu_hours status unjudged"
  gate: "findings findings.file findings.line findings.message findings.rule findings.severity"
  ab: >
    evals failed frontiers gpu_seconds gpu_seconds.booting gpu_seconds.measuring gpu_seconds.saved
    gpu_seconds.wasted margin measured newly_failing notes official pending points points.base
    points.change points.conc points.config points.dp_attn points.ep points.fingerprint points.high
    points.isl points.low points.metric points.model points.new points.noise points.osl
    points.reason points.samples points.series points.topology points.tp points.verdict
    points.workload reused run skipped state unpaired
  compare: >
    evals frontiers margin newly_failing notes points points.base points.change points.conc
    points.config points.dp_attn points.ep points.fingerprint points.high points.isl points.low
    points.metric points.model points.new points.noise points.osl points.reason points.request_rate
    points.samples points.series points.topology points.tp points.verdict points.workload unpaired
  retract: "id kind retracted"
  import: "added duplicates imports"
  load: >
    backend benchmark_end_time_unix benchmark_start_time_unix best_of burstiness client_cpu_share
    client_throughput_lag_share client_tpot_lag_share client_ttft_lag_ms completed date duration failed failures
    input_len_range input_lens input_throughput max_concurrency mean_e2el_ms mean_intvty mean_itl_ms
    mean_tpot_ms mean_ttft_ms median_e2el_ms median_intvty median_itl_ms median_tpot_ms
    median_ttft_ms messages model_id num_prompts output_len_range output_lens output_throughput
    p90_e2el_ms p90_intvty p90_itl_ms p90_tpot_ms p90_ttft_ms p99.9_e2el_ms p99.9_intvty
    p99.9_itl_ms p99.9_tpot_ms p99.9_ttft_ms p99_e2el_ms p99_intvty p99_itl_ms p99_tpot_ms
    p99_ttft_ms peak_concurrency prefix_hit_rate reasons request_goodput request_goodput:
    request_rate request_throughput salt seed std_e2el_ms std_intvty std_itl_ms std_tpot_ms
    std_ttft_ms steady_output_throughput tokenizer_id tokens_estimated tokens_per_chunk
    total_cached_tokens total_input_tokens total_output_tokens total_token_throughput valid warnings
    workers
