// The fields of a row that a point's panel lists: name, label, and how to write the value.

import { el } from "dashboard/dom.js";
import { count, duration, number, percent, unit } from "dashboard/format.js";
import { link, outside } from "dashboard/widgets.js";

const mono = (text) => el("code", String(text));
const runLink = (id) => link("a", { view: "runs", run: id, point: null }, mono(id));
const tally = (counts) =>
  Object.entries(counts)
    .map(([cause, n]) => `${n} ${cause}`)
    .join(", ");

export const FIELD_GROUPS = {
  Accuracy: [
    ["task", "Task"],
    ["score", "Score", percent],
    ["score_se", "Standard error", percent],
    ["n_eff", "Questions", count],
    ["eval_metric", "Scored by"],
    ["eval_truncated", "Replies cut short", count],
  ],
  Load: [
    ["completed", "Requests completed", count],
    ["failed", "Requests failed", count],
    ["failures", "Failures", tally],
    ["duration", "Duration", duration],
    ["request_rate", "Request rate", (rate) => (rate > 0 ? `${number(rate)} a second` : rate)],
    ["input_tput_per_all_gpus", "Input throughput", unit("tokens/s/GPU")],
    ["output_tput_per_all_gpus", "Output throughput", unit("tokens/s/GPU")],
    ["ideal_prefix_hit_rate", "Ideal prefix hit rate", percent],
    ["prefix_hit_rate", "Prefix hit rate, from usage", percent],
    ["too_long", "Turns too long for the context", count],
    ["too_long_turns", "Those turns", (names) => [names].flat().join(", ")],
  ],
  Energy: [
    ["energy_reason", "No figure"],
    ["joules_per_total_token", "Per token, input + output", unit("J")],
    ["joules_per_output_token", "Per output token", unit("J")],
    ["avg_power_w", "Mean power per GPU", unit("W")],
    ["total_gpu_energy_j", "In all", unit("J")],
    ["avg_util_pct", "Mean GPU use", (share) => percent(share / 100)],
    ["avg_mem_used_mb", "Mean memory in use", unit("MB")],
    ["avg_sm_clock_mhz", "Mean clock", unit("MHz")],
    ["peak_temp_c", "Peak temperature", unit("°C")],
    ["throttled_fraction", "Time throttled", percent],
    ["throttle_reasons", "Throttled for"],
  ],
  "The server's own view": [
    ["server_metrics_reason", "No figures"],
    ["server_queue_mean", "Mean queue", unit("requests")],
    ["server_queue_max", "Longest queue", unit("requests", count)],
    ["server_running_max", "Most running at once", unit("requests", count)],
    ["server_kv_usage_mean", "Mean KV cache use", percent],
    ["server_kv_usage_max", "Peak KV cache use", percent],
    ["server_prefix_hit_rate", "Prefix hit rate", percent],
    ["server_preemptions", "Pre-emptions", count],
    ["server_acceptance_rate", "Draft tokens accepted", percent],
    ["server_prompt_tokens", "Prompt tokens", count],
    ["server_output_tokens", "Output tokens", count],
  ],
  Provenance: [
    ["config", "Config"],
    ["model", "Model"],
    ["model_revision", "Model revision", mono],
    ["engine", "Engine", mono],
    ["gpus", "GPUs", count],
    ["gpu_name", "GPU"],
    ["cpu_name", "CPU"],
    ["driver", "Driver"],
    ["host", "Host"],
    ["cluster", "Cluster"],
    ["client", "Client"],
    ["date", "Date"],
    ["commit", "Commit", mono],
    ["run", "Run", runLink],
    ["run_url", "Made by", (url) => outside(url, url) ?? url],
    ["source", "Imported from"],
    ["fingerprint", "Fingerprint", mono],
    ["id", "Id", mono],
  ],
};
