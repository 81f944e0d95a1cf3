"""Times `tokendyno gate` and `diff` on a real InferenceX catalog with a script for each config.

    python benchmarks/gate.py FOLDER

FOLDER holds `configs/` and `perf-changelog.yaml`. The scripts are generated, in the shape and at
the sizes of InferenceX's own: about 3 KB each, and a 75 KB library that they all source.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tokendyno.base.tree import DiskTree
from tokendyno.catalog.cases import cases
from tokendyno.catalog.load import read_catalog
from tokendyno.model.case import AGENTIC

LIMIT_SECONDS = 5
REPEATS = 3
SPARE_SCRIPTS = 300
LIBRARY = "benchmarks/benchmark_lib.sh"

FUNCTION = """
# Helper {n}: reads its flags, checks them, and writes a file.
helper_{n}() {{
    local output="${{OUT_DIR:-/workspace}}/metrics_{n}.csv" interval=1
    while [[ $# -gt 0 ]]; do
        case $1 in
            --output) output="$2"; shift 2 ;;
            --interval) interval="$2"; shift 2 ;;
            *) echo "Unknown parameter: $1" >&2; return 1 ;;
        esac
    done
    if command -v nvidia-smi &>/dev/null; then
        nvidia-smi --query-gpu=power.draw --format=csv -l "$interval" > "$output" &
    fi
    helper_{called} --output "$(dirname "$output")/next.csv"
}}
"""
SCRIPT = """\
#!/usr/bin/env bash
# {name}
source "$(dirname "$0")/{up}benchmark_lib.sh"
{variables}
PARALLEL=(--tensor-parallel-size "$TP")
if [ "$DP_ATTENTION" = true ]; then PARALLEL=(--data-parallel-size "$TP"); fi
helper_149 --interval 1
vllm serve "$MODEL" --port "$PORT" "${{PARALLEL[@]}}" {flags} > /workspace/server.log 2>&1 &
run_benchmark_serving --port "$PORT" --max-concurrency "$CONC" --use-chat-template
"""


def write(root, path, text):
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    (root / path).write_text(text)


def write_script(root, path):
    variables = "\n".join(f'export SETTING_{n}="${{SETTING_{n}:-{n}}}"' for n in range(40))
    flags = " \\\n    ".join(f"--option-{n} $((CONC * {n}))" for n in range(30))
    up = "../" * (path.count("/") - 1)
    write(root, path, SCRIPT.format(name=path, up=up, variables=variables, flags=flags))


def build(source, root):
    shutil.copytree(source, root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    helpers = (FUNCTION.format(n=n, called=n // 2) for n in range(150))
    client = 'run_benchmark_serving() { python3 /workspace/utils/client.py "$@"; }\n'
    caller = 'if [[ "${BASH_SOURCE[1]}" == */agentic/* ]]; then unset MAX_MODEL_LEN; fi\n'
    write(root, LIBRARY, caller + "".join(helpers) + client)
    write(root, "utils/client.py", "print('measuring')\n" * 2000)
    for case in (declared.case for declared in cases(read_catalog(DiskTree(root)))):
        stem = f"{case.model_prefix}_{case.precision}_{case.hw}_{case.framework}"
        if not case.multinode:
            folder = "agentic" if case.scenario == AGENTIC else "fixed_seq_len"
            ending = "_mtp" * (case.spec_decoding == "mtp")
            write_script(root, f"benchmarks/single_node/{folder}/{stem}{ending}.sh")
            continue
        write_script(root, f"benchmarks/multi_node/{stem}.sh")
        for setting in case.prefill.additional_settings:
            if setting.startswith("CONFIG_FILE=recipes/"):
                path = setting.removeprefix("CONFIG_FILE=").partition(":")[0]
                options = "".join(f"  option-{n}: {n}\n" for n in range(120))
                write(
                    root, f"benchmarks/multi_node/srt-slurm-{path}", f"name: {path}\na:\n{options}"
                )
    for n in range(SPARE_SCRIPTS):
        write_script(root, f"benchmarks/single_node/fixed_seq_len/deprecated/old_{n}.sh")
    git(root, "init", "-q", "-b", "main")
    commit(root)


def git(root, *args):
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"]
    subprocess.run(["git", "-C", root, *identity, *args], check=True)


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-q", "-m", "Change")


def tokendyno(root, *args):
    """Wall and CPU seconds, and the last line of output."""
    started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "tokendyno", "-C", root, *args]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode > 1 or "Traceback" in done.stderr:
        sys.exit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return time.perf_counter() - started, cpu, done.stdout.splitlines()[-1]


def bump_an_image(root):
    key = next(iter(read_catalog(DiskTree(root)).configs))
    tokendyno(root, "config", "bump", key, "--image", "lmsysorg/sglang:v9.9.9")


def edit_the_library(root):
    write(root, LIBRARY, (root / LIBRARY).read_text() + "export NEW_SETTING=1\n")


def edit_every_script(root):
    for path in root.glob("benchmarks/**/*.sh"):
        path.write_text(path.read_text().replace("--option-1 ", "--option-one "))
    write(root, "benchmarks/unused.patch", "+pass\n" * 3000)
    tokendyno(root, "changelog", "add")


def main():
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        build(sys.argv[1], root)
        scripts, files = (len(list(root.glob(f"benchmarks/**/*.{x}"))) for x in ("sh", "yaml"))
        print(f"{scripts} scripts and {files} srt-slurm files; the best of {REPEATS} runs")
        for change in (bump_an_image, edit_the_library, edit_every_script):
            git(root, "checkout", "-q", "-B", "change", "main")
            change(root)
            commit(root)
            for command in ("gate", "diff"):
                runs = (tokendyno(root, command, "--base", "main") for _ in range(REPEATS))
                wall, cpu, last = min(runs)
                print(
                    f"{change.__name__:18} {command}  {wall:5.2f} s, {wall / LIMIT_SECONDS:4.0%} "
                    f"of {LIMIT_SECONDS} s; CPU {cpu:4.2f} s  {last[:60]}"
                )


if __name__ == "__main__":
    main()
