"""No credential gets into a recipe, a file or the terminal. Every value here is made up."""

import base64
import gzip
import json
import subprocess
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from support.harness import tokendyno
from support.planning import mistakes, planned
from support.results import measurement, point, store_run
from tokendyno.base.masking import Masker
from tokendyno.plan.display import launch_lines
from tokendyno.store.store import open_store

KEY = "madeUp0123456789abcdef"


@pytest.mark.parametrize(
    "recipe",
    [
        "command: [run, --api-key, KEY]",
        "command: [run, --hf-token=KEY]",
        "command: [sh, -c, 'HF_TOKEN=KEY run']",
        "command: [run]\nsetup: [[hf, auth, login, --token, KEY]]",
        """command: [run]\nsetup: [[curl, -H, "Authorization: Bearer KEY", x]]""",
        "command: [run]\nfiles: {options.yaml: {auth: {api_key: KEY}}}",
        "command: [run]\nargs: {kv-transfer-config: {password: KEY}}",
        "command: [run]\nenv: {MODELSCOPE_TOKEN: KEY}",
        "command: [run]\nenv: {PIP_INDEX_URL: 'https://me:KEY@x.test/simple'}",
        "command: [run]\nworkload: {extra-body: {api_key: KEY}}",
    ],
)
def test_a_credential_is_refused_wherever_it_stands_and_is_not_quoted(tmp_path, recipe):
    (said, *_) = mistakes(tmp_path, recipe.replace("KEY", KEY))
    assert said.startswith("recipes/r.yaml:")
    assert "secrets" in said
    assert KEY not in said


def test_settings_that_only_sound_like_credentials_pass(tmp_path):
    args = "{max-num-batched-tokens: 8192, eos-token: '<|im_end|>', routing-key: prefix}"
    command = """[sh, -c, 'run --api-key "$KEY" --ssl-keyfile /etc/k.pem']"""
    recipe = f"command: {command}\nargs: {args}\nenv: {{TOKENIZERS_PARALLELISM: 'false'}}"
    assert mistakes(tmp_path, recipe) == []


def test_a_known_value_is_masked_in_its_escaped_forms():
    value = 'made"up/va lue\\1'
    forms = [value, json.dumps(value)[1:-1], quote(value, safe=""), repr(value)[1:-1]]
    forms.append(base64.b64encode(value.encode()).decode().rstrip("="))
    assert [Masker([value]).text(f"<{form}>") for form in forms] == ["<***>"] * len(forms)


def all_written(root):
    tokendyno("report", cwd=root)
    files = (file for file in root.rglob("*") if file.is_file())
    return b"".join(
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        for file in files
    )


def test_what_a_server_prints_or_replies_reaches_no_file_and_no_terminal(workspace):
    env = {"OPENAI_API_KEY": f"a{KEY}", "HF_TOKEN": f"b{KEY}", "LICENCE": f"c{KEY}"}
    env["HTTPS_PROXY"] = f"http://me:d{KEY}@127.0.0.1:9"
    workspace.add(conc=[1], recipe={"secrets": ["LICENCE"]})
    workspace.behind('env; exec "$@" --require-key "$HOME"')
    done = workspace("run", env=env, status=1)
    assert "Incorrect API key: ***" in done.stderr
    assert KEY.encode() not in all_written(workspace.root) + (done.stdout + done.stderr).encode()


def test_a_report_of_an_earlier_store_is_masked(tmp_path):
    (server,) = (launch := point().launch).servers
    leaky = replace(server, argv=(*server.argv, "--api-key", KEY))
    made = measurement(replace(point(), launch=replace(launch, servers=(leaky,))))
    store_run(tmp_path, [made], attachments={"server.log": f"using {KEY}\n".encode()})
    tokendyno("report", cwd=tmp_path)
    shown = tokendyno("show", made.id, cwd=tmp_path).stdout
    assert "--api-key" in shown
    assert KEY not in shown + (tmp_path / "report.html").read_text()
    assert open_store(tmp_path).logs(made.id) == {"server.log": b"using ***\n"}


@pytest.mark.parametrize(
    "text", ["a\nEND_OF_FILE\ntouch ran\n", "$(touch ran) `touch ran`", "'\x1b"]
)
def test_pasting_a_launch_writes_its_files_and_runs_nothing_in_them(tmp_path, text):
    launch = planned(tmp_path, f"command: ['true']\nfiles: {{n: {json.dumps(text)}}}").point.launch
    subprocess.run(["bash", "-c", "\n".join(launch_lines(launch))], cwd=tmp_path, check=True)
    assert (tmp_path / "n").read_text().rstrip("\n") == text.rstrip("\n")
    assert not (tmp_path / "ran").exists()
