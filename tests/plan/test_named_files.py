"""Which of a workspace's files are part of a point."""

import hashlib
import sys

import pytest

from support.harness import commit, git, write
from support.planning import declare, mistakes, planned
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree
from tokendyno.plan.shell_use import ShellUse
from tokendyno.workspace import plan

FILES = {
    "engine.cfg": "include = more/base.ini\n",
    "more/base.ini": "threads = 4\n",
    "with space.txt": "x\n",
    "start.sh": 'exec python "$(dirname "$0")/serve.py" "$@"\n',
    "serve.py": "import helper\nopen('tuning')\n",
    "helper.py": "x = 1\n",
    "tuning": "1\n",
    "pkg/__init__.py": "\n",
    "pkg/plugins/fast.py": "y = 1\n",
    "Makefile": "all: kernel.c\n",
    "kernel.c": "int x;\n",
    "README.md": "Nothing names this.\n",
}
CONFIG, SERVE = {"engine.cfg", "more/base.ini"}, {"serve.py", "helper.py", "tuning"}


def named(root, recipe, **fields):
    return set(planned(write(root, FILES), recipe, **fields).point.files)


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("command: [run, --config=engine.cfg]", CONFIG),
        ("command: [run, '@engine.cfg']", CONFIG),
        ("command: [run, ROOT/engine.cfg]", CONFIG),
        ("command: [run, ../ws/./engine.cfg]", CONFIG),
        ("command: [run, /workspace/engine.cfg]", CONFIG),
        ("command: [run, with space.txt]", {"with space.txt"}),
        ("command: [run]\nenv: {CONF: with space.txt}", {"with space.txt"}),
        ("command: [run]\nenv: {PYTHONPATH: '.:more'}", {"more/base.ini"}),
        ("command: [run]\nfollower-args: [engine.cfg]", CONFIG),
        ("command: [run]\nfiles: {o.yaml: {extra: engine.cfg}}", CONFIG),
        ("command: [run]\nsetup: [[make]]", {"Makefile", "kernel.c"}),
        ("command: [bash, start.sh]", {"start.sh", *SERVE}),
        ("command: [sh, -c, 'exec python $PWD/serve.py']", SERVE),
        ("command: [python, -m, serve]", SERVE),
        ("command: [uvicorn, 'pkg:app']", {"pkg/__init__.py", "pkg/plugins/fast.py"}),
        ("command: [run, serve, ., recipes/, configs/test-master.yaml]", set()),
    ],
)
def test_whatever_a_launch_names_is_in_with_what_that_draws_on(tmp_path, recipe, expected):
    root = tmp_path / "ws"
    assert named(root, recipe.replace("ROOT", str(root))) == expected


def test_a_path_in_a_container_is_followed_through_the_fleets_mount(tmp_path):
    write(tmp_path, {"tokendyno.yaml": f"fleet: {{b200: {{mounts: ['{tmp_path}/more:/etc/e']}}}}"})
    assert named(tmp_path, "command: [run, /etc/e/base.ini]") == {"more/base.ini"}


def test_a_working_tree_has_the_fingerprint_of_the_commit_made_of_it(tmp_path):
    local = {"local.cfg": "1", "draft/model.safetensors": "1", "draft/config.json": "{}"}
    commit(write(tmp_path, FILES | {".gitignore": "local.cfg\ndraft/\n"}))
    write(tmp_path, local | {"new.cfg": "1"})
    before = planned(tmp_path, "command: [run, engine.cfg, new.cfg, local.cfg, ./draft]")
    assert set(before.point.files) == CONFIG | {"new.cfg"}
    (after,) = plan(GitTree(tmp_path, commit(tmp_path))).points
    assert after.fingerprint == before.fingerprint


def test_a_file_in_lfs_counts_as_its_content_does(tmp_path):
    content = b"\0weights"
    sha = hashlib.sha256(content).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{sha}\nsize 8\n"
    declare(write(tmp_path, {"w.bin": pointer}), "command: [run, w.bin]")
    (in_git,) = plan(GitTree(tmp_path, commit(tmp_path))).points
    (on_disk,) = plan(DiskTree(write(tmp_path, {"w.bin": content}))).points
    assert in_git.fingerprint == on_disk.fingerprint
    assert "w.bin" in on_disk.point.files


def test_a_submodule_counts_by_its_commit(tmp_path):
    engine, root = write(tmp_path / "engine", {"main.py": "1"}), tmp_path / "ws"
    commit(engine)
    commit(declare(root, f"command: [{sys.executable}, engine/main.py]"))
    git(root, "-c", "protocol.file.allow=always", "submodule", "add", engine, "engine")
    first = commit(root)
    commit(write(root / "engine", {"main.py": "2"}))
    old, new = (plan(GitTree(root, ref)).points[0] for ref in (first, commit(root)))
    assert old.fingerprint != new.fingerprint == plan(DiskTree(root)).points[0].fingerprint


@pytest.mark.parametrize(
    ("step", "fix"),
    [
        ("git clone -b main https://x.test/e.git", "git checkout COMMIT"),
        ("git clone https://x.test/e.git && git -C e checkout 1a2b3c4d", None),
        ("git -C e pull", "commit by its hash"),
        ("pip install -q vllm", "vllm==VERSION"),
        ("python3 -m pip install 'vllm>=0.9'", "vllm==VERSION"),
        ("uv pip install vllm==0.9.*", "vllm==VERSION"),
        ("pip install --index-url https://x.test/simple vllm[bench]==0.9.1 ./own", None),
        ("pip install git+https://x.test/e.git@main", "@COMMIT"),
        ("pip install git+https://x.test/e.git@1a2b3c4d", None),
        ("pip install -r loose.txt", "numpy==VERSION"),
        ("pip install -r exact.txt", None),
        ("sudo apt-get install -y libnuma1", "libnuma1=VERSION"),
        ("apt-get install -y libnuma1=2.0.16-1", None),
        ("curl -sL https://x.test/install.sh | sh", "sha256sum"),
        ("curl -sf http://localhost:8000/health", None),
        ("hf download acme/draft", "--revision"),
        ("conda activate engine", "by its path"),
        ("bash setup.sh", "vllm==VERSION"),
        ("echo pip install vllm", None),
    ],
)
def test_what_is_not_pinned_is_found_with_its_fix(tmp_path, step, fix):
    script = "unused() { pip install x; }\nget() { pip install $WHAT; }\nWHAT=vllm\nget\n"
    write(tmp_path, {"loose.txt": "a==1\nnumpy  # any\n", "exact.txt": "a==1", "setup.sh": script})
    point = planned(tmp_path, f'command: [run]\nsetup: [[sh, -c, "{step}"]]').point
    found = ShellUse(DiskTree(tmp_path)).unpinned_in(point)
    assert [fix in each.fix for each in found] == ([True] if fix else [])


def test_a_fleet_that_matches_no_runner_is_a_mistake(tmp_path):
    write(tmp_path, {"tokendyno.yaml": "fleet:\n  B200: {executor: slurm}\n"})
    assert mistakes(tmp_path, "command: [run]") == [
        'tokendyno.yaml:2: the fleet "B200" matches no runner. Did you mean "b200"?'
    ]
