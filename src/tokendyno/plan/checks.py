"""Finds, before any server starts, what would waste GPU hours or mislead."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tokendyno.base.errors import Problem
from tokendyno.base.secrets import HOLDS_CREDENTIAL, credentials_in
from tokendyno.model.case import Case, Declared
from tokendyno.model.images import image_mistake
from tokendyno.model.point import Launch, Server
from tokendyno.model.slots import slot, slots_in
from tokendyno.model.workload import WorkloadSettings
from tokendyno.plan import templates
from tokendyno.plan.options import SPECULATION, from_json, word
from tokendyno.plan.recipes import Recipe
from tokendyno.plan.server import ServerDraft

# As vLLM reads them: 8k is 8,000 and 8K is 8,192.
_COUNT = re.compile(r"(-?\d+(?:\.\d+)?)([kKmM]?)")
_SUFFIXES = {"": 1, "k": 10**3, "K": 2**10, "m": 10**6, "M": 2**20}
_JOINS_NODES = re.compile(r"node_rank|leader\.")
_LEAST_EVAL_CONTEXT = 1024  # Five-shot GSM8K prompts are 600 to 1,500 tokens.
_SET_KEY = re.compile(r'(?m)(?:^|")([\w-]+)"?:(?! ?null\b)')  # In YAML or JSON.


def at_arm(declared: Declared, message: str) -> Problem:
    return Problem(f"{declared.config}: {message}", declared.file, declared.line)


def too_many_gpus(declared: Declared, needed: int, gpus_per_node: int | None) -> Iterator[Problem]:
    if gpus_per_node and not declared.case.multinode and needed > gpus_per_node:
        yield at_arm(
            declared,
            f'it needs {needed} GPUs, but a node of the runner "{declared.case.runner}" has '
            f"{gpus_per_node}. Lower tp, or make it a multi-node config.",
        )


def short_context(
    declared: Declared, workload: WorkloadSettings, draft: ServerDraft, recipe: Recipe
) -> Iterator[Problem]:
    case = declared.case
    context, place = _figure(draft.dialect.context, draft, recipe)
    if workload.data or case.isl is None or case.osl is None:
        return
    if 0 < context < (needed := workload.prefix_len + case.isl + case.osl):
        yield place._replace(
            message=f"{declared.config}: the context is {context} tokens a request, shorter than "
            f"the workload's {needed} ({workload.prefix_len + case.isl} in, {case.osl} out), "
            "so replies would be cut short. Raise it, as with {{ max_model_len }}."
        )


def short_eval_context(declared: Declared, draft: ServerDraft, recipe: Recipe) -> Iterator[Problem]:
    context, place = _figure(draft.dialect.context, draft, recipe)
    if 0 < context < _LEAST_EVAL_CONTEXT:
        yield place._replace(
            message=f"{declared.config}: a context of {context} tokens is too short for most "
            'evals\' prompts. Raise it under "when" with "if: eval".'
        )


def context_of(drafts: Iterable[ServerDraft], recipe: Recipe) -> int | None:
    """The tokens that a request may take, where the options say."""
    return min(
        filter(None, (_figure(d.dialect.context, d, recipe)[0] for d in drafts)), default=None
    )


def unjoined_nodes(declared: Declared, server: Server, recipe: Recipe) -> Iterator[Problem]:
    texts = " ".join([*server.argv, *server.env.values(), *server.files.values()])
    joins = server.follower_args or any(map(_JOINS_NODES.match, slots_in(texts)))
    if server.engine and server.nodes > 1 and not joins:
        yield recipe.problem(
            f"{declared.config}: a worker spans {server.nodes} nodes, and nothing in its recipe "
            f"joins them, so each would start a {server.engine} server of its own. Run it through "
            'a fleet with "executor: launcher", or keep a worker to one node.'
        )


def gpus_taken(draft: ServerDraft, recipe: Recipe) -> int:
    """The GPUs that a server's options ask for, or 0 where they don't say."""
    return _figure(draft.dialect.gpus, draft, recipe)[0]


def other_gpu_count(
    declared: Declared, server: Server, draft: ServerDraft, recipe: Recipe
) -> Iterator[Problem]:
    taken, place = _figure(draft.dialect.gpus, draft, recipe)
    if taken and taken != server.gpus:
        yield place._replace(
            message=f"{declared.config}: its options take {taken} GPUs, but figures are divided "
            f"by the arm's {server.gpus}. Change tp in the catalog instead."
        )


def conflicts(case: Case, workload: WorkloadSettings, recipe: Recipe) -> Iterator[Problem]:
    for name, wrong in workload.conflicts(case.isl, case.osl):
        key = name.replace("_", "-")
        yield recipe.problem(f'"{key}" {wrong}', "workload", key)


def bare_speculation(case: Case, workload: WorkloadSettings, recipe: Recipe) -> Iterator[Problem]:
    if case.spec_decoding != "none" and not workload.dataset:
        bare = "" if workload.is_templated else ", or at least {chat-template: true}"
        yield recipe.problem(
            "speculative decoding on random prompts accepts drafts at a rate that real traffic "
            f"doesn't. Send real ones with workload: {{dataset: FILE}}{bare}."
        )


def speculates(server: Server) -> bool:
    keys = _SET_KEY.findall("\n".join(server.files.values()))
    return any(map(SPECULATION.match, (*server.options, *keys)))


def other_speculation(
    declared: Declared, servers: Iterable[Server], recipe: Recipe
) -> Iterator[Problem]:
    """No base turns it on, since each model does so in its own way."""
    method = declared.case.spec_decoding
    engines = [server for server in servers if server.engine]
    is_on = any(map(speculates, engines))
    if engines and is_on != (method != "none"):
        yield recipe.problem(
            f'{declared.config} has "spec-decoding: {method}", but {"an" if is_on else "no"} '
            "option turns it on, so its figures would be mislabelled. Put that option under "
            """a when with "if: spec_decoding != 'none'"."""
        )


def contradictions(draft: ServerDraft, recipe: Recipe) -> Iterator[Problem]:
    """Whether a flag or a file of options wins differs between the releases of an engine."""
    for file, content in draft.files.items():
        is_given = draft.dialect.name and f"{slot('files')}/{file}" in draft.options.values()
        for key, value in content.items() if is_given and type(content) is dict else ():
            name = draft.dialect.path(key)[0]
            flag = word(draft.options.get(name, value))
            if not isinstance(value, dict | list) and from_json(flag) != from_json(word(value)):
                yield recipe.problem(
                    f'"{name}" is {flag} as an option and {word(value)} in {file}, and the engine '
                    f'obeys only one. Keep one; "{name}: null" under args removes the option.'
                )


def _figure(expression: str | None, draft: ServerDraft, recipe: Recipe) -> tuple[int, Problem]:
    """The value of an engine's expression over a server's options, and where they were set."""
    places = []

    def number(name: str, default: int = 0) -> int:
        if name in draft.places:
            places.append(draft.places[name])
        found = _COUNT.fullmatch(str(draft.options.get(name)))
        return int(float(found[1]) * _SUFFIXES[found[2]]) if found else default

    names: dict[str, Any] = {"number": number, "options": draft.options}
    try:
        value = templates.evaluate(expression, names) if expression else 0
    except templates.TemplateMistake:
        value = 0
    return value if isinstance(value, int) else 0, places[0] if places else recipe.problem("")


def credentials(declared: Declared) -> Iterator[Problem]:
    """A recipe's are found as it is read. These are in the catalog."""
    case = declared.case
    pools = filter(None, (case.prefill, case.decode))
    texts = (case.image, case.model, *(each for p in pools for each in p.additional_settings))
    if any(any(credentials_in(text)) for text in texts):
        yield at_arm(declared, f"its config {HOLDS_CREDENTIAL}")


def unknown_images(declared: Declared, launch: Launch | None) -> Iterator[Problem]:
    own = (server.image for server in launch.servers if server.image) if launch else ()
    for image in (declared.case.image, *own):
        if fix := image_mistake(image):
            yield at_arm(declared, f'"{image}" is no image of a known form. {fix}')
