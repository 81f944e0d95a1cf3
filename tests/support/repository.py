"""A git repository with three configs, served by recipes or by scripts, in either layout."""

import contextlib
import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from support.harness import commit, edit, git, write
from tokendyno.cli.main import main

URL = "https://github.com/acme/bench"
KIMI = "kimik2.5-int4-b200-vllm"
KIMI_H200 = "kimik2.5-int4-h200-vllm"
QWEN = "qwen3.5-fp8-b200-sglang"
OLD_IMAGE = "vllm/vllm-openai:v0.15.1"
CHANGELOG = "perf-changelog.yaml"

HISTORY = f"""\
- config-keys:
    - 70b-fp8-*-vllm
  description:
    - "Names configs that are long gone"
  pr-link: {URL}/pull/XXX

- config-keys:
    - {KIMI}
  description:
    - "Add Kimi K2.5 on B200"
  pr-link: {URL}/pull/11

- config-keys:
    - {QWEN}
  description:
    - 'Add Qwen 3.5'  # Quoted otherwise, on purpose.
  pr-link: {URL}/pull/12
"""

RECIPES = f"""\
kimi:
  extends: vllm
  env:
    PYTHONNOUSERSITE: 1
  args:
    max-num-seqs: "{{{{ conc }}}}"
    gpu-memory-utilization: 0.95
    trust-remote-code: true
kimi-h200:
  extends: kimi
  configs: [{KIMI_H200}]
qwen:
  extends: sglang
  configs: [{QWEN}]
"""

LIBRARY = """\
#!/usr/bin/env bash
export PORT="${PORT:-8888}"

wait_for_server_ready() { until curl -sf "localhost:$PORT/health"; do sleep 5; done; }

run_benchmark_serving() {
    local extra=()
    for word in "$@"; do
        if [[ $word == --use-chat-template ]]; then extra+=(--use-chat-template); fi
    done
    python3 /workspace/utils/bench_serving/benchmark_serving.py --ignore-eos "${extra[@]}"
}

install_evals() { pip install --force-reinstall "lm-eval[api]"; }
"""

SCRIPT = """\
#!/usr/bin/env bash
source "$(dirname "$0")/{up}benchmark_lib.sh"

export PYTHONNOUSERSITE=1

PARALLEL=(--tensor-parallel-size "$TP")
MEMORY=0.95
if [ "$DP_ATTENTION" = true ]; then
    PARALLEL=(--data-parallel-size "$TP" --enable-expert-parallel)
fi

set -x
{server} --port $PORT "${{PARALLEL[@]}}" \\
    --max-num-seqs $CONC \\
    --gpu-memory-utilization "$MEMORY" \\
    --trust-remote-code > /workspace/server.log 2>&1 &

wait_for_server_ready --port "$PORT"
pip install -q datasets pandas
run_benchmark_serving --port "$PORT" --max-concurrency "$CONC" --result-dir /workspace/
"""


def entry(keys, *description, link="XXX", more=""):
    lines = ["- config-keys:", *(f"    - {json.dumps(key)}" for key in keys.split())]
    lines += ["  description:", *(f"    - {json.dumps(line)}" for line in description)]
    return "\n".join([*lines, f"  pr-link: {link}", *filter(None, [more and f"  {more}"]), ""])


class Repository:
    """It starts on a branch that has no change yet."""

    def __init__(self, root, scripts=False, earlier=False):
        self.root, self.scripts, self.earlier = Path(root), scripts, earlier
        folder = ".github/configs" if earlier else "configs"
        self.master = f"{folder}/nvidia-master.yaml"
        self.folder = "benchmarks/single_node" + ("" if earlier else "/fixed_seq_len")
        self.launch = f"{self.folder}/kimik2.5_int4_b200.sh" if scripts else "recipes/b200.yaml"
        self._runners = f"{folder}/runners.yaml"

    def create(self):
        configs = [self.config(KIMI), self.config(KIMI_H200)]
        configs.append(self.config(QWEN, "lmsysorg/sglang:v0.5.9", "Qwen/Qwen3.5-397B-A17B-FP8"))
        labels = "b200: [n1]\nb300: [n2]\nh200: [n3]\n"
        runners = (
            "labels: {b200: [n1], b300: [n2], h200: [n3]}\nhardware: {b200: {gpus-per-node: 8}}\n"
        )
        self.write({self.master: "\n".join(configs), CHANGELOG: HISTORY})
        self.write({self._runners: labels if self.earlier else runners})
        if self.scripts:
            sglang = "python3 -m sglang.launch_server --model-path $MODEL"
            self.write(
                {
                    "benchmarks/benchmark_lib.sh": LIBRARY,
                    "utils/bench_serving/benchmark_serving.py": "print('measuring')\n",
                    self.launch: self.script(),
                    f"{self.folder}/kimik2.5_int4_h200.sh": self.script(),
                    f"{self.folder}/qwen3.5_fp8_b200.sh": self.script(sglang),
                }
            )
        else:
            own = f"kimi-b200:\n  extends: kimi\n  configs: [{KIMI}]\n"
            self.write({"recipes/models.yaml": RECIPES, self.launch: own})
        self.commit()
        self.git("remote", "add", "origin", f"{URL}.git")
        self.git("checkout", "-q", "-b", "change")
        return self

    def config(self, key, image=OLD_IMAGE, model="moonshotai/Kimi-K2.5", arm="tp: 8"):
        prefix, precision, runner, framework, *_ = key.split("-")
        scenario = ["- isl: 8192", "  osl: 1024", "  search-space:"]
        scenario.append(f"  - {{ {arm}, conc-start: 4, conc-end: 64 }}")
        if self.earlier:
            scenario = ["seq-len-configs:", *scenario]
        else:
            scenario = ["scenarios:", "  fixed-seq-len:", *(f"  {line}" for line in scenario)]
        fields = [f"image: {image}", f"model: {model}", f"model-prefix: {prefix}"]
        fields += [f"runner: {runner}", f"precision: {precision}", f"framework: {framework}"]
        lines = [*fields, "multinode: false", *scenario]
        return "".join([f"{key}:\n", *(f"  {line}\n" for line in lines)])

    def script(self, server="vllm serve $MODEL"):
        return SCRIPT.format(up="../" if self.earlier else "../../", server=server)

    def text(self, path):
        return (self.root / path).read_text()

    def line(self, path, words):
        """The number of the last line of a file that holds some words."""
        return max(n for n, line in enumerate(self.text(path).split("\n"), 1) if words in line)

    def write(self, files):
        write(self.root, files)

    def edit(self, path, old, new):
        edit(self.root / path, old, new)

    def edit_kimi(self, old, new):
        """Edit the first config."""
        assert old in self.text(self.master)
        (self.root / self.master).write_text(self.text(self.master).replace(old, new, 1))

    def add_arm(self, arm):
        indent = " " * (4 if self.earlier else 6)
        self.edit_kimi(" }\n", f" }}\n{indent}- {{ {arm} }}\n")

    def append(self, path, text):
        with (self.root / path).open("a") as file:
            file.write(text)

    def log(self, keys, *description, **options):
        self.append(CHANGELOG, "\n" + entry(keys, *description, **options))

    def either(self, recipe, script):
        """Add lines to the first config's recipe, or before its script's server."""
        if self.scripts:
            self.edit(self.launch, "set -x\n", f"{script}\nset -x\n")
        else:
            self.append(self.launch, f"  {recipe}\n")

    def add_flag(self, recipe, script):
        if self.scripts:
            self.edit(self.launch, "--trust-remote-code", f"--trust-remote-code {script}")
        else:
            self.append(self.launch, f"  args: {{{recipe}}}\n")

    def git(self, *args):
        return git(self.root, *args)

    def commit(self):
        return commit(self.root)

    def merge(self):
        """Make what is in the working tree the base of the next change."""
        self.git("branch", "-f", "main", self.commit())

    def run(self, *args, status=0):
        """Run the command line in this process, which saves its start-up for each of many tests."""
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        code = 0
        with (
            contextlib.chdir(self.root),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            mock.patch.object(sys, "argv", ["tokendyno", *map(str, args)]),
        ):
            try:
                main()
            except SystemExit as ended:
                code = ended.code or 0
        stdout, stderr = (stream.buffer.getvalue().decode() for stream in (out, err))
        assert status in (None, code), f"{code}\n{stdout}\n{stderr}"
        return SimpleNamespace(returncode=code, stdout=stdout, stderr=stderr)

    def json(self, *args):
        return json.loads(self.run(*args, "--json").stdout)

    def gate(self, *args, body=None):
        """The findings, whose form and exit status are checked."""
        if body is not None:
            (self.root / ".git/body.md").write_text(body)
            args += ("--body-file", ".git/body.md")
        done = self.run("gate", "--base", "main", "--json", *args, status=None)
        assert done.returncode in (0, 1), done.stderr
        findings = [SimpleNamespace(**each) for each in json.loads(done.stdout)["findings"]]
        assert done.returncode == any(finding.severity == "error" for finding in findings)
        assert all(finding.file and finding.line >= 1 for finding in findings)
        return findings

    def rules(self, *args, **options):
        """The rule of each finding, with a question mark after a warning's."""
        findings = self.gate(*args, **options)
        return sorted(f.rule + "?" * (f.severity == "warning") for f in findings)
