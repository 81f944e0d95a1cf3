"""Sets or removes a config's flags and variables, wherever its launch is written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tokendyno.base.errors import InputError, Problem
from tokendyno.engines import engine_named, engines
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.edit.draft import Draft
from tokendyno.gate.edit.script_text import with_flag, with_variable
from tokendyno.gate.edit.yaml_text import with_value, without_value
from tokendyno.inferencex.srt import CONFIG_FILE, EVAL_CONFIG_FILE, config_files
from tokendyno.model.case import Case
from tokendyno.model.point import SERVER
from tokendyno.plan.options import Dialect, from_json, set_option
from tokendyno.plan.planned import Planned
from tokendyno.plan.recipes import dialect_of
from tokendyno.plan.traits import FLAG, VARIABLE, flags_of, options_in

_OF_SRT = re.compile(r"((?:base\.)?backend)\.(\w+_config)\.(prefill|decode|aggregated)\.")


class Wanted(NamedTuple):
    """None removes a flag or a variable."""

    args: Mapping[str, Any]
    env: Mapping[str, str | None]


def change_launch(draft: Draft, before: Revision, key: str, wanted: Wanted) -> None:
    points = before.points[key]
    if points[0].recipe:
        _in_recipe(draft, before, points[0], wanted)
    for path, case in _files_of(points, before).items():
        text = draft.text(path)
        if path.endswith(".sh") and not case.multinode:
            text = _in_script(text, _engine_of(case), wanted)
        else:
            text = _in_srt_file(text, path, wanted)
        draft.write(path, text)


def unmet(after: Revision, key: str, wanted: Wanted) -> Iterator[str]:
    """The settings that some point of a config does not have as they were asked for."""
    for planned in {(p.line, p.point.case.conc): p for p in after.points[key]}.values():
        if planned.point.case.multinode and not planned.recipe:
            continue
        dialect, settings = dialect_of(_engine_of(planned.point.case)), after.settings_of(planned)
        of_server = {trait: value for trait, value in settings.items() if trait.role == SERVER}
        own = {t.name: value for t, value in of_server.items() if t.kind in (FLAG, VARIABLE)}
        for name, value in _canonical(wanted.args, dialect).items():
            has = {n: v for n, v in own.items() if re.match(rf"--(no-)?{re.escape(name)}($|\.)", n)}
            if has != (flags_of({name: value}) if value is not None else {}):
                yield f"--{name}"
        yield from (name for name, value in wanted.env.items() if own.get(name) != value)


def _files_of(points: Sequence[Planned], side: Revision) -> dict[str, Case]:
    """A config with a recipe may have a script too, for its launchers."""
    files: dict[str, Case] = {}
    for planned in points:
        case = planned.point.case
        named = [each.usual_place for each in config_files(case, [CONFIG_FILE, EVAL_CONFIG_FILE])]
        if planned.recipe:
            is_launched = side.scripts.launchers_of(case.runner) and not case.multinode
            named = [side.scripts.path_of(case)] * bool(is_launched)
            files |= dict.fromkeys(filter(None, named), case)
            continue
        for path in named or [side.scripts.path_of(case)]:
            if not (path and side.tree.size(path)) or (case.multinode and path.endswith(".sh")):
                message = "its servers are set up in no file that can be edited here. Edit by hand."
                raise InputError(Problem(message, planned.file, planned.line))
            files[path] = case
    return files


def _engine_of(case: Case) -> str:
    return engine_named(case.framework.removeprefix("dynamo-")) or case.framework


def _canonical(args: Mapping[str, Any], dialect: Dialect) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name, value in args.items():
        if value is None:
            own = dialect.path(name)[0]
            options[dialect.positive(own) or own] = None
        else:
            set_option(options, name, value, dialect)
    return options


def _in_recipe(draft: Draft, before: Revision, planned: Planned, wanted: Wanted) -> None:
    recipe = before.recipes.by_name[planned.recipe or ""]
    dialect, text = dialect_of(_engine_of(planned.point.case)), draft.text(recipe.file)
    for section, values in (("args", wanted.args), ("env", wanted.env)):
        for name, value in values.items():
            meaning = dialect.path if section == "args" else str
            own = [key for key in getattr(recipe.block, section) if meaning(key) == meaning(name)]
            path = [recipe.name, section, own[0] if own else name.lstrip("-")]
            is_removed = value is None and own  # Null removes what a recipe inherits.
            text = without_value(text, path) if is_removed else with_value(text, path, value)
    draft.write(recipe.file, text)


def _in_script(text: str, engine: str, wanted: Wanted) -> str:
    if wanted.args and engine not in engines():
        raise InputError(f"The flags of {engine} are not known here. Edit its script by hand.")
    for name, value in _canonical(wanted.args, dialect_of(engine)).items():
        text = with_flag(text, engine, name, value)
    for name, text_of_value in wanted.env.items():
        text = with_variable(text, name, text_of_value)
    return text


def _in_srt_file(text: str, file: str, wanted: Wanted) -> str:
    """Every role gets them."""
    roles = dict.fromkeys(each.groups() for each in map(_OF_SRT.match, options_in(text)) if each)
    if not roles:
        raise InputError(Problem("it has no backend with roles. Edit it by hand.", file))
    for backend, config, role in roles:
        top = backend.split(".")
        args = {name.lstrip("-"): _typed(value) for name, value in wanted.args.items()}
        for place, values in (([config, role], args), ([f"{role}_environment"], wanted.env)):
            for name, value in values.items():
                path = [*top, *place, name]
                text = without_value(text, path) if value is None else with_value(text, path, value)
    return text


def _typed(value: Any) -> Any:
    """srt-slurm hands a number on as one, and JSON as its text."""
    parsed = from_json(value) if isinstance(value, str) else value
    return parsed if isinstance(parsed, int | float) else value
