"""Puts edits into words, in English and in Chinese, from fixed templates."""

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tokendyno.base.secrets import is_secret
from tokendyno.gate.diff.edits import CONFIG, RENAME, Edit
from tokendyno.gate.diff.traits import FLAG, VARIABLE

_MOST_CHARACTERS = 200
_MOST_NAMES = 5


class Language(NamedTuple):
    templates: dict[str, tuple[str, str, str]]  # By kind: added, changed, removed.
    phrases: dict[str, str]


ENGLISH = Language(
    {
        "config": ("Add {name} ({new})", "", "Remove {name}"),
        "rename": ("", "Rename {old} to {new}", ""),
        "image": ("Use the image {new}", "Update the image from {old} to {new}", ""),
        "field": ("Set {name} to {new}", "Change {name} from {old} to {new}", "Unset {name}"),
        "arm": ("Add {name} at concurrency {new}", "", "Drop {name} at concurrency {old}"),
        "concurrency": (
            "Add concurrency {new} to {name}",
            "",
            "Drop concurrency {old} from {name}",
        ),
        "recipe": ("Use the recipe {new}", "Use the recipe {new}", "Stop using the recipe {old}"),
        "command": ("Run {new}", "Change the command from {old} to {new}", "Stop running {old}"),
        "flag": ("Add {setting}", "Change {name} from {old} to {new}", "Remove {name}"),
        "variable": ("Set {setting}", "Change {name} from {old} to {new}", "Unset {name}"),
        "unset": ("Unset {name}", "", "Stop unsetting {name}"),
        "option": ("Set {name} to {new}", "Change {name} from {old} to {new}", "Unset {name}"),
        "setup": ("Add the set-up step {name}", "", "Remove the set-up step {name}"),
        "patch": ("Apply the patch {name}", "Edit the patch {name}", "Drop the patch {name}"),
        "file": ("Use {name}", "Edit {name}", "Stop using {name}"),
        "workload": (
            "Set the workload's {name} to {new}",
            "Change the workload's {name} from {old} to {new}",
            "Unset the workload's {name}",
        ),
        "eval": (
            "Set the eval's {name} to {new}",
            "Change the eval's {name} from {old} to {new}",
            "Unset the eval's {name}",
        ),
        "eval switch": ("Turn the eval on", "", "Turn the eval off"),
        "other": ("", "Change how the server is started", ""),
    },
    {
        "scoped": "{sentence}, for {scope}",
        "configs": "{count} configs",
        "shared": "{file} changes {configs}",
        "points": "{points} added and {dropped:,} dropped.",
        "hours": " About {hours} GPU hours, judged from stored runs.",
        "unjudged": " That leaves out {unjudged} with no like run.",
        "no hours": " GPU hours are unknown: no like run is stored.",
        "heading": "Changes",
        "more": "`tokendyno diff` lists the rest.",
        "nothing": "No config's points change",
        "added": "Add {configs}",
        "removed": "Remove {configs}",
        "renamed": "Rename to {configs}",
        "changed": "Update {configs}",
        "bumped": "Update {configs} to {tag}",
    },
)
CHINESE = Language(
    {
        "config": ("新增配置 {name}（{new}）", "", "移除配置 {name}"),
        "rename": ("", "将配置 {old} 重命名为 {new}", ""),
        "image": ("使用镜像 {new}", "将镜像从 {old} 更新为 {new}", ""),
        "field": ("将 {name} 设为 {new}", "将 {name} 从 {old} 改为 {new}", "移除字段 {name}"),
        "arm": ("新增 {name}，并发数为 {new}", "", "移除 {name}，并发数为 {old}"),
        "concurrency": ("为 {name} 增加并发数 {new}", "", "从 {name} 移除并发数 {old}"),
        "recipe": ("使用配方 {new}", "改用配方 {new}", "不再使用配方 {old}"),
        "command": ("运行 {new}", "将启动命令从 {old} 改为 {new}", "不再运行 {old}"),
        "flag": ("添加参数 {setting}", "将参数 {name} 从 {old} 改为 {new}", "移除参数 {name}"),
        "variable": (
            "设置环境变量 {setting}",
            "将环境变量 {name} 从 {old} 改为 {new}",
            "移除环境变量 {name}",
        ),
        "unset": ("移除环境变量 {name}", "", "不再移除环境变量 {name}"),
        "option": (
            "将选项 {name} 设为 {new}",
            "将选项 {name} 从 {old} 改为 {new}",
            "移除选项 {name}",
        ),
        "setup": ("添加准备步骤 {name}", "", "移除准备步骤 {name}"),
        "patch": ("应用补丁 {name}", "修改补丁 {name}", "移除补丁 {name}"),
        "file": ("使用文件 {name}", "修改文件 {name}", "不再使用文件 {name}"),
        "workload": (
            "将负载的 {name} 设为 {new}",
            "将负载的 {name} 从 {old} 改为 {new}",
            "移除负载的 {name}",
        ),
        "eval": (
            "将评测的 {name} 设为 {new}",
            "将评测的 {name} 从 {old} 改为 {new}",
            "移除评测的 {name}",
        ),
        "eval switch": ("启用评测", "", "停用评测"),
        "other": ("", "修改服务的启动方式", ""),
    },
    {
        "scoped": "{sentence}（适用于 {scope}）",
        "configs": "{count} 个配置",
        "shared": "{file} 影响 {configs}",
        "points": "新增 {added:,} 个测试点，移除 {dropped:,} 个。",
        "hours": "根据已有的运行记录，预计需要 {hours} GPU 小时。",
        "unjudged": "其中 {unjudged} 个测试点没有可参考的记录，未计入。",
        "no hours": "没有可参考的运行记录，无法估算 GPU 小时。",
        "heading": "中文说明",
        "more": "其余内容见 `tokendyno diff`。",
        "nothing": "所有配置的测试点均无变化",
        "added": "新增 {configs}",
        "removed": "移除 {configs}",
        "renamed": "重命名为 {configs}",
        "changed": "更新 {configs}",
        "bumped": "将 {configs} 更新至 {tag}",
    },
)


def sentence(edit: Edit, language: Language = ENGLISH, mark: Callable[[str], str] = str) -> str:
    """An edit in words. `mark` sets off what comes from the user's files."""
    old, new = (_shown(edit.name, value) for value in _near_difference(edit.old, edit.new))
    name = _shown("", edit.name)
    setting = f"{name}={new}" if edit.kind == VARIABLE else f"{name} {new}".strip()
    if edit.kind in (FLAG, VARIABLE):
        old, new = old or '""', new or '""'
    template = language.templates[edit.kind][(edit.old is not None) + (edit.new is None)]
    text = template.format(name=mark(name), old=mark(old), new=mark(new), setting=mark(setting))
    return (
        language.phrases["scoped"].format(sentence=text, scope=mark(edit.scope))
        if edit.scope
        else text
    )


def sentences(
    edits: Mapping[str, Sequence[Edit]],
    language: Language = ENGLISH,
    mark: Callable[[str], str] = str,
) -> list[str]:
    """The edits of some configs, each once, and after its configs where it does not reach all."""
    reach: dict[str, dict[str, None]] = {}
    for config, its_edits in edits.items():
        for edit in its_edits:
            keys = edits if edit.kind in (CONFIG, RENAME) else [config]  # These name their config.
            reach.setdefault(sentence(edit, language, mark), {}).update(dict.fromkeys(keys))
    return [
        text if len(keys) == len(edits) else f"{few(list(keys), language, mark)}: {text}"
        for text, keys in reach.items()
    ]


def few(keys: Sequence[str], language: Language = ENGLISH, mark: Callable[[str], str] = str) -> str:
    """Configs by name, or by their number where they are many."""
    many = len(keys) > _MOST_NAMES
    return (
        language.phrases["configs"].format(count=len(keys)) if many else ", ".join(map(mark, keys))
    )


def _near_difference(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    """Two long values from just before they differ, so that cutting them short cannot hide it."""
    if not (old and new) or max(len(old), len(new)) <= _MOST_CHARACTERS:
        return old, new
    alike = sum(1 for _ in takewhile(bool, map(eq, old, new)))
    start = alike - _MOST_CHARACTERS // 4
    return (f"…{old[start:]}", f"…{new[start:]}") if start > 0 else (old, new)


def _shown(name: str, value: str | None) -> str:
    if value and is_secret(name, value):
        return "***"
    text = " ".join((value or "").split())
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
