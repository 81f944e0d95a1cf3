# What scripts may rely on under /api/. Add to it, and take nothing out. The keys of rows and of a
# comparison are those of `export` and `compare`, in tests/release/promised.yaml.
measurements:
  required: ""
  optional: "run kind valid official"
  keys: >
    config fingerprint id official run valid
measurement:
  required: "id"
  optional: ""
  keys: >
    model recorded recorded.command recorded.environment recorded.histograms
    recorded.histograms.counts recorded.histograms.edges recorded.histograms.metric recorded.logs
    recorded.logs.name recorded.logs.tail recorded.logs.truncated recorded.reasons recorded.repeats
    recorded.reproduce recorded.warnings row series series.framework series.hw series.key
    series.label series.precision series.spec_decoding topology workload
overview:
  required: ""
  optional: ""
  keys: >
    charts charts.last_date charts.measurements charts.model charts.workload has_catalog kw_per_gpu
    prices prices.hyperscale prices.neocloud prices.rent problems timestamp version workspace
curves:
  required: "model workload"
  optional: "date"
  keys: >
    curves curves.overlaid curves.points curves.points.conc curves.points.config curves.points.date
    curves.points.id curves.points.image curves.points.imported curves.points.official
    curves.points.relative_errors curves.points.relative_errors.input_tput_per_all_gpus
    curves.points.relative_errors.joules_per_total_token curves.points.relative_errors.median_e2el
    curves.points.relative_errors.median_intvty curves.points.relative_errors.median_ttft
    curves.points.relative_errors.output_tput_per_all_gpus curves.points.relative_errors.p99_intvty
    curves.points.relative_errors.p99_ttft curves.points.relative_errors.tput_per_gpu
    curves.points.repeats curves.points.request_rate curves.points.topology curves.points.values
    curves.points.values.input_tput_per_all_gpus curves.points.values.joules_per_total_token
    curves.points.values.median_e2el curves.points.values.median_intvty
    curves.points.values.median_ttft curves.points.values.output_tput_per_all_gpus
    curves.points.values.p99_intvty curves.points.values.p99_ttft
    curves.points.values.server_kv_usage_max curves.points.values.tput_per_gpu curves.series
    curves.series.framework curves.series.hw curves.series.key curves.series.label
    curves.series.precision curves.series.spec_decoding dates
calculator:
  required: "model workload interactivity"
  optional: "tokens basis price date"
  keys: >
    measured_at provisioned_joules_per_token series series.framework series.hw series.key
    series.label series.precision series.spec_decoding tput_per_gpu tput_per_mw usd_per_gpu_hr
    usd_per_mtok
history:
  required: "model workload"
  optional: "series"
  keys: >
    all_series all_series.framework all_series.hw all_series.key all_series.label
    all_series.precision all_series.spec_decoding changelog changelog.description changelog.pr_link
    changelog.timestamp images images.image images.timestamp lines lines.conc lines.config
    lines.points lines.points.id lines.points.imported lines.points.official lines.points.timestamp
    lines.points.trend lines.points.values lines.points.values.median_e2el
    lines.points.values.median_intvty lines.points.values.median_ttft lines.points.values.p99_ttft
    lines.points.values.tput_per_gpu lines.request_rate lines.topology series series.framework
    series.hw series.key series.label series.precision series.spec_decoding steps steps.change
    steps.measurement steps.metric steps.timestamp sweeps
evals:
  required: ""
  optional: ""
  keys: >
    conc date id imported model official pass_mark passed questions score score_se series
    series.framework series.hw series.key series.label series.precision series.spec_decoding task
    topology
runs:
  required: ""
  optional: ""
  keys: >
    branch commit conclusion dirty failed finished first_failure gpu_seconds measured official
    pending pull_request retraction reused run skipped started state
run:
  required: "id"
  optional: ""
  keys: >
    branch commit conclusion dirty failed finished first_failure gpu_seconds measured official
    pending points points.conc points.config points.fingerprint points.measurements points.reason
    points.request_rate points.status points.topology points.workload pull_request retraction reused
    run skipped started state
overlay:
  required: "run"
  optional: ""
  keys: >
    charts charts.model charts.workload comparison measurements run run.branch run.commit
    run.conclusion run.dirty run.failed run.finished run.first_failure run.gpu_seconds run.measured
    run.official run.pending run.pull_request run.retraction run.reused run.run run.skipped
    run.started run.state
overlay/curves:
  required: "run model workload"
  optional: ""
  keys: >
    curves curves.overlaid curves.points curves.points.conc curves.points.config curves.points.date
    curves.points.id curves.points.image curves.points.imported curves.points.official
    curves.points.relative_errors curves.points.relative_errors.input_tput_per_all_gpus
    curves.points.relative_errors.joules_per_total_token curves.points.relative_errors.median_e2el
    curves.points.relative_errors.median_intvty curves.points.relative_errors.median_ttft
    curves.points.relative_errors.output_tput_per_all_gpus curves.points.relative_errors.p99_intvty
    curves.points.relative_errors.p99_ttft curves.points.relative_errors.tput_per_gpu
    curves.points.repeats curves.points.request_rate curves.points.topology curves.points.values
    curves.points.values.input_tput_per_all_gpus curves.points.values.joules_per_total_token
    curves.points.values.median_e2el curves.points.values.median_intvty
    curves.points.values.median_ttft curves.points.values.output_tput_per_all_gpus
    curves.points.values.p99_intvty curves.points.values.p99_ttft
    curves.points.values.server_kv_usage_max curves.points.values.tput_per_gpu curves.series
    curves.series.framework curves.series.hw curves.series.key curves.series.label
    curves.series.precision curves.series.spec_decoding dates
