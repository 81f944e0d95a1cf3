# What scripts may rely on. Add to it, and take nothing out. A key has its value's kind, where the
# test sees one; any value may be null.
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
    --profile
    --no-evals --official --pr --precision --repeats --retries --runner-node-filter --runner-type
    --scenario-type --seq-lens --since --single-node --smoke --stall-timeout --step-size
  status: "--json"
  logs: "--follow -f"
  cancel: "--json"
  load: >
    --dataset --image-size --images --input-lengths --insecure --keep-text --max-completion-tokens
    --output-lengths --prefix-count --think-time --trace-block-size
    --backend --base-url --burstiness --conc --dataset-name --disable-tqdm --duration --endpoint
    --extra-body --goodput --header --host --ignore-eos --isl --json --max-concurrency --max-failed
    --metadata --metric-percentiles --model --num-prompts --num-warmups --osl --percentile-metrics
    --port --profile --random-input-len --random-output-len --random-prefix-len --random-range-ratio
    --request-rate --result-dir --result-filename --salt --save-detailed --save-result --seed
    --served-model-name --stall-timeout --tokenizer --trace --trace-speed --trust-remote-code
    --use-chat-template --workers
  search: >
    --arg --arm --by-rate --conc --duration --env --force --image --json --max --max-conc --min
    --min-conc --slo
  runs: "--json --pr"
  show: "--json --log"
  report: "--output -o"
  serve: "--host --port"
  cost: "--basis --date --interactivity --json --model --model-prefix --rate --slo --tokens --workload"
  tune: >
    --budget --force --json --margin --max-conc --max-launches --parallel --pr --slo --try --write
  config bump: "--description --image --pr -m"
  config clone: "--description --image --pr --runner -m"
  config add: >
    --arg --conc --conc-end --conc-start --description --dp-attn --env --ep --extends --framework
    --command --dataset --osl --secret --from-recipe --vllm-recipes
    --image --model --model-prefix --pr --precision --runner --seq-lens --tp -m
  config arm: "--conc --description --dp-attn --ep --pr --seq-lens --spec-decoding --tp -m"
  config extend: "--conc --description --dp-attn --no-dp-attn --ep --pr --seq-lens --tp -m"
  config set: "--arg --description --env --pr -m"
  config unset: "--arg --description --env --pr -m"
  config outdated: "--json"
  changelog add: "--append-only --base --description --head --pr -m"
  changelog fix: "--base --pr"
  diff: "--base --format --head --json"
  gate: >
    --author --base --base-settings --body-file --comments-file --format --head --json --pr --title
    --sglang-cookbook --vllm-recipes
  compare: "--fail-on-regression --json --margin"
  ab: >
    --all-evals --arg --conc --env --evals-only --fail-on-regression --framework --image --json
    --margin --max-conc --max-ep --max-tp --min-conc --model-prefix --multi-node --no-evals
    --precision --repeats --rounds --runner-node-filter --runner-type --scenario-type --seq-lens
    --single-node --step-size
  bisect: "--arm --commits --conc --image --images --json --margin --metric --repeats"
  promote: "--json"
  retract: "--json --reason"
  push: "--json"
  pull: "--json"
  import: >
    --conc --date --decode-gpus --dp-attn --ep --framework --gpus --hw --image --isl --json --model
    --model-prefix --osl --power-log --pp --precision --prefill-gpus --spec-decoding --tp
  export: "--format --json --kind --official --run --valid"
  github gate: ""
  github admit: "--label"
  github prepare: ""
  github sweep: "--max-age --repeats"
  github save: ""
  github pack: ""
  github divide: ""
  github gather: ""
  github answer: ""
  github bump: "--most"
  github collect: ""
  github promote: ""
  github link: ""
  github publish: ""
  matrix full-sweep: >
    --all-evals --conc --config-files --evals-only --framework --max-conc --max-ep --max-tp
    --min-conc --model-prefix --multi-node --no-evals --precision --runner-config
    --runner-node-filter --runner-type --scenario-type --seq-lens --single-node --step-size
  matrix test-config: >
    --all-evals --conc --config-files --config-keys --evals-only --framework --max-conc --max-ep
    --max-tp --min-conc --model-prefix --multi-node --no-evals --precision --runner-config
    --runner-node-filter --runner-type --scenario-type --seq-lens --single-node --step-size
keys:
  config outdated: config=text image=text latest=text newer=list
  plan: >
    conc=number config=text dcp_size=number decode disagg=bool dp_attn=bool dram_utilization
    duration ep=number eval fingerprint=text framework=text gpus=number hw=text image=text
    isl=number kv_offload_backend kv_offloading=text kv_p2p_transfer launch=object launch.argv=list
    launch.env=object launch.files=object launch.id=text launch.image=text launch.patches=list
    launch.roles=list launch.roles.argv=list launch.roles.env=object launch.roles.files=object
    launch.roles.gpus=number launch.roles.image launch.roles.nodes=number launch.roles.patches=list
    launch.roles.role=text launch.roles.secrets=list launch.roles.setup=list
    launch.roles.workers=number launch.secrets=list launch.setup=list again unpinned=list
    launch.inherit=list launch.roles.inherit=list measured=bool model=text
    model_prefix=text multinode=bool osl=number pcp_size=number pp=number precision=text prefill
    recipe=text router runner=text scenario=text skip sources=list spec_decoding=text tp=number
    workload=object workload.burstiness=number workload.chat_template=bool
    workload.extra_body=object workload.prefix_len=number workload.range_ratio=number
    workload.request_rate workload.requests=number workload.seed=number workload.tokenizer
    workload.trace workload.trace_sha256 workload.trace_speed=number workload.warmup=number
  doctor: "checks=list checks.check=text checks.fix checks.message=text checks.status=text"
  run: >
    evals=object evals.failed=number evals.measured=number evals.pending=number evals.reused=number
    evals.skipped=number failed=number gpu_seconds=object gpu_seconds.booting=number
    gpu_seconds.measuring=number gpu_seconds.saved=number gpu_seconds.wasted=number measured=number
    official=bool pending=number reused=number run=text skipped=number state=text
  runs: >
    branch=text commit=text conclusion dirty=bool failed=number finished=text first_failure
    gpu_seconds=object gpu_seconds.booting=number gpu_seconds.measuring=number
    gpu_seconds.saved=number gpu_seconds.wasted=number measured=number official=bool pending=number
    pull_request retraction reused=number run=text skipped=number started=text state=text
  status: >
    evals=object evals.failed=number evals.measured=number evals.pending=number evals.reused=number
    evals.skipped=number failed=number gpu_seconds=object gpu_seconds.booting=number
    gpu_seconds.measuring=number gpu_seconds.saved=number gpu_seconds.wasted=number jobs=list
    measured=number official=bool pending=number reused=number run=text skipped=number state=text
  export: >
    avg_power_w avg_total_gpu_power_w backend=text benchmark_end_time_unix=number
    benchmark_start_time_unix=number boot=text burstiness=number chat_template=bool client=text
    client_cpu_share=number client_throughput_lag_share=number client_tpot_lag_share=number
    client_ttft_lag=number
    client_workers=number cluster commit=text completed=number conc=number config=text cpu_name=text
    date=text dcp_size=number disagg=bool dp_attention=text dp_attn=bool driver duration=number
    energy_reason=text engine=text ep=number failed=number failures=object fingerprint=text
    framework=text gpu_name gpus=number host=text hw=text id=text image=text
    infmax_model_prefix=text input_len_range=list input_throughput=number
    input_tput_per_all_gpus=number input_tput_per_gpu=number is_multinode=bool isl=number
    joules_per_input_token joules_per_output_token joules_per_successful_query
    joules_per_total_token kind=text mean_e2el=number mean_intvty=number mean_itl=number
    mean_tpot=number mean_ttft=number median_e2el=number median_intvty=number median_itl=number
    median_tpot=number median_ttft=number messages=object method=number model=text
    model_revision=text num_prompts=number official=bool osl=number output_len_range=list
    output_throughput=number output_tput_per_all_gpus=number output_tput_per_gpu=number
    p90_e2el=number p90_intvty=number p90_itl=number p90_tpot=number p90_ttft=number
    p99.9_e2el=number p99.9_intvty=number p99.9_itl=number p99.9_tpot=number p99.9_ttft=number
    p99_e2el=number p99_intvty=number p99_itl=number p99_tpot=number p99_ttft=number pcp_size=number
    peak_concurrency=number power_valid=number pp=number precision=text prefix_hit_rate reasons=list
    request_goodput request_rate request_throughput=number retracted=bool run=text runner=text
    salt=number scenario=text seed=number server_kv_usage_max=number server_kv_usage_mean=number
    server_output_tokens=number server_preemptions=number server_prefix_hit_rate=number
    server_prompt_tokens=number server_queue_max=number server_queue_mean=number
    server_running_max=number server_running_mean=number shared_node=bool spec_decoding=text
    std_e2el=number std_intvty=number std_itl=number std_tpot=number std_ttft=number
    steady_output_throughput timestamp=text tokenizer_id=text tokens_estimated=bool
    tokens_per_chunk=number total_cached_tokens total_gpu_energy_j total_input_tokens=number
    total_output_tokens=number total_token_throughput=number tp=number tput_per_gpu=number
    valid=bool version=text warnings=list
  show: >
    branch=text commit=text conclusion dirty=bool failed=number finished=text first_failure
    gpu_seconds=object gpu_seconds.booting=number gpu_seconds.measuring=number
    gpu_seconds.saved=number gpu_seconds.wasted=number measured=number official=bool pending=number
    points=list points.case points.config=text points.eval=bool points.fingerprint=text
    points.measurements=list points.reason points.request_rate points.status=text points.task
    pull_request retraction reused=number rows=list run=text skipped=number started=text state=text
  promote: "left=number left_points=list promoted=number run=text stale=number"
  search: >
    best=object best.conc=number best.failure best.meets=bool best.missed=list best.p99_ttft=number
    best.tput_per_gpu=number best.tries=number conc=number config=text measured=number
    objectives=list objectives.limit=number objectives.metric=text over request_rate reused=number
    run=text settled=bool trials=list trials.conc=number trials.failure trials.meets=bool
    trials.missed=list trials.p99_ttft=number trials.tput_per_gpu=number trials.tries=number
    evals=object evals.failed=number evals.measured=number evals.pending=number evals.reused=number
    evals.skipped=number failed=number gpu_seconds=object gpu_seconds.booting=number
    gpu_seconds.measuring=number gpu_seconds.saved=number gpu_seconds.wasted=number official=bool
    pending=number skipped=number state=text
  cancel: "cancelled=list"
  tune: >
    best=object best.args=object best.env=object best.image best.sizes=object change=number
    config=text effects=object high=number low=number reason runs=list trials=list trials.change=number
    trials.measurements=list trials.reason trials.settings=object trials.status=text verdict=text
    written=list
  cost: >
    date=text earlier
    interactivity=number measured_at=list model_prefix=text provisioned_joules_per_token
    series=object
    series.framework=text series.hw=text series.key=text series.label=text series.precision=text
    series.spec_decoding=text tput_per_gpu=number tput_per_mw usd_per_gpu_hr usd_per_mtok
    workload=text
  push: "copied=number damaged=list present=number"
  pull: "copied=number damaged=list present=number"
  diff: >
    added=number changes=list config=text dropped=number files=list gpu_hours=number status=text
    unjudged=number
  gate: >
    findings=list findings.file=text findings.line=number findings.message=text findings.rule=text
    findings.severity=text
  ab: >
    accuracy=list evals=object evals.failed=number evals.measured=number evals.pending=number
    evals.reused=number evals.skipped=number failed=number frontiers=list gpu_seconds=object
    gpu_seconds.booting=number gpu_seconds.measuring=number gpu_seconds.saved=number
    gpu_seconds.wasted=number margin=number measured=number newly_failing=list notes=list
    official=bool pending=number points=list points.base=number points.change=number
    points.comparable=bool points.conc=number points.config=text points.dp_attn=bool
    points.ep=number points.fingerprint=text points.high=number points.isl=number points.low=number
    points.metric=text points.model_prefix=text points.new=number points.noise=text
    points.osl=number points.reason=text points.request_rate points.samples=list points.series=text
    points.topology=text points.tp=number points.verdict=text points.workload=text reused=number
    run=text skipped=number state=text unpaired=list
  compare: >
    accuracy=list frontiers=list margin=number newly_failing=list notes=list points=list
    points.base=number points.change=number points.comparable=bool points.conc=number
    points.config=text points.dp_attn=bool points.ep=number points.fingerprint=text
    points.high=number points.isl=number points.low=number points.metric=text
    points.model_prefix=text points.new=number points.noise=text points.osl=number
    points.reason=text points.request_rate points.samples=list points.series=text
    points.topology=text points.tp=number points.verdict=text points.workload=text unpaired=list
  retract: "id=text kind=text retracted=number"
  import: "added=number duplicates=number imports=object"
  bisect: >
    change=object change.base=number change.change=number change.comparable=bool change.conc=number
    change.config=text change.dp_attn=bool change.ep=number change.fingerprint=text
    change.high=number change.isl=number change.low=number change.metric=text
    change.model_prefix=text change.new=number change.noise=text change.osl=number
    change.reason=text change.request_rate change.samples=list change.series=text
    change.topology=text change.tp=number change.verdict=text change.workload=text evals=object
    evals.failed=number evals.measured=number evals.pending=number evals.reused=number
    evals.skipped=number failed=number first_bad=text gpu_seconds=object gpu_seconds.booting=number
    gpu_seconds.measuring=number gpu_seconds.saved=number gpu_seconds.wasted=number last_good=text
    measured=number metric=text official=bool pending=number reproduction=text reused=number
    run=text skipped=number skipped_images=object state=text untested_images=list
  matrix: >
    conc=number dcp-size=number disagg=bool dp-attn=bool ep=number exp-name=text framework=text
    image=text isl=number max-model-len=number model=text model-prefix=text osl=number
    pcp-size=number pp=number precision=text run-eval=bool runner=text spec-decoding=text tp=number
  load: >
    backend=text benchmark_end_time_unix=number benchmark_start_time_unix=number best_of=number
    burstiness=number client_cpu_share=number client_throughput_lag_share=number
    client_tpot_lag_share=number client_ttft_lag_ms=number completed=number date=text
    duration=number failed=number failures=object input_len_range=list input_lens=list
    input_throughput=number max_concurrency mean_e2el_ms=number mean_intvty=number
    mean_itl_ms=number mean_tpot_ms=number mean_ttft_ms=number median_e2el_ms=number
    median_intvty=number median_itl_ms=number median_tpot_ms=number median_ttft_ms=number
    messages=object model_id=text num_prompts=number output_len_range=list output_lens=list
    output_throughput=number p90_e2el_ms=number p90_intvty=number p90_itl_ms=number
    p90_tpot_ms=number p90_ttft_ms=number p99.9_e2el_ms=number p99.9_intvty=number
    p99.9_itl_ms=number p99.9_tpot_ms=number p99.9_ttft_ms=number p99_e2el_ms=number
    p99_intvty=number p99_itl_ms=number p99_tpot_ms=number p99_ttft_ms=number
    peak_concurrency=number prefix_hit_rate reasons=list request_goodput request_goodput:
    request_rate request_throughput=number salt=number seed=number std_e2el_ms=number
    std_intvty=number std_itl_ms=number std_tpot_ms=number std_ttft_ms=number
    steady_output_throughput tokenizer_id=text tokens_estimated=bool tokens_per_chunk=number
    total_cached_tokens total_input_tokens=number total_output_tokens=number
    total_token_throughput=number valid=bool warnings=list workers=number
