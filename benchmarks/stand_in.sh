#!/bin/bash
# Every stand-in of sandbox.py. It notes its call and succeeds, and an engine's ends the run.
name=${0##*/}
line="$name $*"
if [[ $name == sed ]]; then  # Some patch an engine that is not here.
    /usr/bin/sed "$@" || [[ $1 == -i ]]
    exit
elif [[ $name != sleep && $name != curl ]]; then  # How often a script polls is down to chance.
    echo "${line//$'\n'/ } $(env -u _ -u SHLVL -u OLDPWD | sort | cksum)" >> /stand-ins/calls
fi

reach() {
    echo "$line" > /stand-ins/reached
    /usr/bin/sleep 0.05  # For what was started in the background before it.
    kill -KILL -1  # All that lies in the sandbox's own process namespace.
    exit
}

case $line in
    *" --help"* | *" --version"*) ;;
    "vllm serve"* | "sglang serve"* | trtllm-serve* | mpirun*trtllm-serve*) reach ;;
    python*" -m sglang.launch_server"* | python*" -m atom.entrypoints"*) reach ;;
    python*" -m vllm.entrypoints"* | "srtctl apply"* | sbatch*) reach ;;
    srun*benchmarks/*.sh* | "docker run"*benchmarks/*.sh*)
        script=$(grep -oE 'benchmarks/[^ ]+\.sh' <<< "$line" | tail -1)
        [[ -f /workspace/$script ]] && reach
        echo "$script does not exist"
        exit 127 ;;
    "sudo docker"*) exec "$@" ;;
    "git clone"*)
        target=${*: -1}
        [[ $target == *://* ]] && target=$(basename "$target" .git)
        if [[ $line =~ --branch\ (v[^ ]+) ]]; then  # A launcher may check the tag's commit.
            grep -hFA8 -- "--branch ${BASH_REMATCH[1]}" "/workspace/runners/launch_${RUNNER_NAME%%_*}.sh" |
                grep -om1 -E '[0-9a-f]{40}' > /tmp/revision
        fi
        mkdir -p "$target"/{.git,configs,recipes}
        if [[ $CONFIG_FILE == recipes/* ]]; then  # As if it lay in srt-slurm's own repository.
            mkdir -p "$target/$(dirname "$CONFIG_FILE")"
            echo "name: upstream" > "$target/${CONFIG_FILE%%:*}"
        fi ;;
    "git checkout"* | "git -C "*" checkout"*) echo "${*: -1}" > /tmp/revision ;;
    "git "*rev-parse*) cat /tmp/revision ;;
    "uv venv"* | python*" -m venv"*)
        venv=${*: -1}
        [[ $venv == */* || $venv == .* ]] || venv=.venv
        mkdir -p "$venv/bin"
        touch "$venv/bin/activate"
        for program in python python3 aiperf hf; do ln -sf /stand-ins/stand_in "$venv/bin/$program"; done ;;
    "curl "*astral.sh*) echo 'to=${UV_INSTALL_DIR:-~/.local/bin}; mkdir -p $to; touch $to/env' ;;
    srun*"enroot import"*)
        for image in $(grep -oE '/[^ "]+\.sqsh' <<< "$line"); do install -D /dev/null "$image"; done ;;
    "hf download"*" --local-dir "*) install -D /dev/null "${*: -1}/config.json" ;;
    python*find_spec*) mkdir -p /tmp/site/{vllm,aiter}; echo /tmp/site ;;
    unsquashfs*) install -D /dev/null "${*: -1}" ;;
    mooncake_master* | lmcache*) /usr/bin/sleep 10 ;;
    rocm-smi*) printf '%s\n' "GPU Memory Allocated (VRAM%): 0" "MEC firmware version: 177" ;;
    "scontrol show hostnames"*) printf 'n%s\n' 1 2 3 4 ;;
    "curl "*localhost* | "curl "*0.0.0.0* | "curl "*127.0.0.1*) /usr/bin/sleep 0.4 ;;
    salloc*) echo "salloc: Granted job allocation 1" >&2 ;;
    squeue*%A* | squeue*%i*) grep -q ^salloc /stand-ins/calls && echo 1 ;;
    sleep*) /usr/bin/sleep 0.02 ;;
    date*) /usr/bin/date -d @0 "$@" ;;
    hostname*) echo node ;;
    mktemp*)
        mkdir -p /tmp/made
        made=/tmp/made/$(ls /tmp/made | wc -l)
        if [[ $line == *" -d"* ]]; then mkdir "$made"; else touch "$made"; fi
        echo "$made" ;;
esac
exit 0
