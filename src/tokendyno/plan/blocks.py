"""The schema of a recipe file. Any text in it may be a template."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    create_model,
    field_validator,
)

from tokendyno.base.yaml.schema import Schema, Text
from tokendyno.model.workload import RECIPE_FIELDS
from tokendyno.plan.options import Dialect


def _words(value: object) -> object:
    if isinstance(value, str):
        raise ValueError(
            "a command is a list of words, never a shell string. "
            'Write [program, argument], or [sh, -c, "..."] to use a shell.'
        )
    return value


def _eval_block(value: object) -> object:
    if isinstance(value, bool):
        return {"enabled": str(value).lower()}
    return {"task": value} if isinstance(value, str) else value


Argv = Annotated[list[Text], BeforeValidator(_words), Field(min_length=1)]


class PatchBlock(Schema):
    file: str = Field(description="A unified diff, applied with -p1.")
    dir: str = Field(description="The folder to apply it in, as the server sees it.")


class ReadyBlock(Schema):
    path: str | None = Field(None, description="It answers 200 once the server is ready.")
    timeout: Text | None = Field(None, description="Seconds to wait for that.")


def _workload_fields() -> dict[str, Any]:
    """Numbers and switches are text here, since any may be a template."""
    return {
        name: (
            (dict[str, Any] if field.is_mapping else Text) | None,
            Field(None, description=field.flag.help),
        )
        for name, field in RECIPE_FIELDS.items()
    }


if TYPE_CHECKING:
    WorkloadBlock = Schema
else:
    WorkloadBlock = create_model("WorkloadBlock", __base__=Schema, **_workload_fields())


class EvalBlock(Schema):
    enabled: Text = "true"
    task: str | None = Field(None, description="gsm8k, or any task of lm-eval.")
    data: str | None = Field(None, description="A local JSONL file of questions.")
    limit: Text | None = Field(None, description="How many questions to ask.")
    max_tokens: Text | None = None
    pass_mark: Text | None = None


class Block(Schema):
    """What a recipe, a role and a `when` may all hold."""

    command: Argv | None = Field(None, description="The program; `args` are appended.")
    args: dict[str, Any] = Field(
        {}, description="true: a bare flag. false: its negation. null: removed. A mapping: JSON."
    )
    follower_args: list[Text] | None = Field(None, description="For a worker's further nodes.")
    env: dict[str, Text | None] = {}
    secrets: list[str] = Field([], description="Names of variables to pass on, never stored.")
    inherit: list[str] = Field([], description="Names of variables to pass on, and to compare.")
    setup: list[Argv] = Field([], description="Commands to run before the server.")
    patches: list[PatchBlock] = []
    files: dict[str, Any] = Field({}, description="Written into the folder {{ files }}.")
    ready: ReadyBlock | None = None
    tokenizer: str | None = Field(None, description="By default, the config's model.")
    workload: WorkloadBlock | None = None
    eval: Annotated[
        EvalBlock | None,
        BeforeValidator(_eval_block, json_schema_input_type=EvalBlock | bool | str | None),
    ] = None
    roles: dict[str, "NamedRole | None"] = {}
    when: list["When"] = []

    @field_validator(
        "args", "env", "files", "secrets", "inherit", "setup", "patches", "when", mode="before"
    )
    @classmethod
    def _empty_is_default(cls, value: object, info: ValidationInfo) -> object:
        """A section whose last line is commented out is null to YAML."""
        return cls.model_fields[str(info.field_name)].default if value is None else value


class When(Block):
    if_: Text = Field(description="A Jinja expression, such as: dp_attn and conc > 64")


class Role(Block):
    extends: str | None = None
    image: str | None = Field(None, description="By default, the config's.")
    workers: Text | None = Field(None, description="By default from the arm, or else 1.")
    gpus: Text | None = Field(None, description="Of each worker. From the arm, or else 0.")


NamedRole = Annotated[
    Role,
    BeforeValidator(
        lambda value: {"extends": value} if isinstance(value, str) else value,
        json_schema_input_type=Role | str,
    ),
]


class RecipeBlock(Block):
    extends: str | None = Field(None, description="Another recipe, or a built-in base.")
    configs: Annotated[
        list[str],
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
        WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}}),
    ] = Field([], description="The keys or globs of the configs it serves. Not inherited.")
    engine: Dialect | None = Field(None, description="How a base recipe's engine reads flags.")
    try_: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="What `tune` tries: the values of each flag, env.NAME, image or size."
    )
