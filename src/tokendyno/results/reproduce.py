"""Says how to take a measurement again by hand, from nothing but its stored point."""

import shlex

from msgspec.structs import replace

from tokendyno.load.spec import flag_words, load_of
from tokendyno.model.images import is_endpoint, spec_of
from tokendyno.model.point import Eval, Launch, Point
from tokendyno.model.records import Measurement
from tokendyno.model.slots import slot
from tokendyno.plan.display import launch_lines, shown_launch
from tokendyno.shell.writing import comment, writing


def steps_of(measurement: Measurement) -> list[str]:
    """Lines for a shell, with comments."""
    point, launch = measurement.point, measurement.point.launch
    if launch is None:
        return ["# No launch was stored with this point."]
    engine = f" ({measurement.resolved.engine})" if measurement.resolved.engine else ""
    what = "Run the script" if launch.script else "Start the server"
    lines = [comment(f"{what} on {launch.gpus} x {point.case.hw}, in {launch.image}{engine}:")]
    lines = [] if is_endpoint(launch.image) else lines
    for patch in (patch for server in launch.servers for patch in server.patches):
        lines += writing(patch.file, patch.content)
    lines += launch_lines(launch)
    if point.eval and not launch.script:
        return [*lines, *_eval_lines(measurement, point.eval)]
    if point.workload and not launch.script:
        load = _load_command(point, launch)
        return [*lines, "# Once it is ready, measure it:", shlex.join(load)]
    return lines


def _load_command(point: Point, launch: Launch) -> list[str]:
    load = load_of(point)
    url = f"http://127.0.0.1:{_port_of(launch)}"
    words = [
        "tokendyno",
        "load",
        "--base-url",
        spec_of(launch.image) if is_endpoint(launch.image) else url,
    ]
    words += ["--model", launch.model, *(["--tokenizer", load.tokenizer] if load.tokenizer else [])]
    return [*words, *["--ignore-eos"] * (not load.dataset), *flag_words(load)]


def _port_of(launch: Launch) -> str:
    """The port that `launch_lines` gives the role that takes the load."""
    *others, last = launch.servers
    asking = replace(last, env=last.env | {"PORT": slot("port")})
    return str(shown_launch(replace(launch, servers=(*others, asking)))["roles"][-1]["env"]["PORT"])


def _eval_lines(measurement: Measurement, check: Eval) -> list[str]:
    settings = [f"task {check.task}", f"concurrency {measurement.point.case.conc}"]
    named = {"data": check.data, "limit": check.limit, "max-tokens": check.max_tokens}
    settings += [f"{name} {value}" for name, value in named.items() if value is not None]
    return [
        comment(f"The eval ran on that server with {', '.join(settings)}. In its workspace:"),
        shlex.join(["tokendyno", "run", measurement.config, "--evals-only", "--force"]),
    ]
