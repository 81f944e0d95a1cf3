"""The built-in GSM8K task, as lm-eval's settings: five shots, greedy, strict match first.

lm-eval's own version never tells a chat model how to mark its answer, and stops it at
"Question:", which a reasoning model may well write.
"""

from typing import Any

NAME = "gsm8k"
FIELDS = ("question", "answer")
ANSWER_MARK = "#### "

# A local file has no training split. Examples of our own can never be the question asked,
# and leave the score the same whatever else the file holds.
_EXAMPLES = (
    (
        "A ferry carries 14 cars a trip and makes 6 trips. How many cars does it carry?",
        "It carries 14 * 6 = 84 cars.\n#### 84",
    ),
    (
        "Noor has $50 and buys 3 maps at $7 each. How many dollars has she left?",
        "The maps cost 3 * 7 = $21.\nShe has 50 - 21 = $29 left.\n#### 29",
    ),
    (
        "A tank holds 120 litres. A quarter leaks out, then 15 litres go in. How much is in it?",
        "120 / 4 = 30 litres leak out.\nIt holds 120 - 30 + 15 = 105 litres.\n#### 105",
    ),
    (
        "Ivo is twice as old as Pia, who will be 12 in 3 years. How old is Ivo?",
        "Pia is 12 - 3 = 9.\nIvo is 2 * 9 = 18.\n#### 18",
    ),
    (
        "A kiln fires 40 tiles a day, and 10% crack. How many whole tiles does it make in 5 days?",
        "40 * 0.1 = 4 crack, so 40 - 4 = 36 a day are whole.\nThat makes 36 * 5 = 180.\n#### 180",
    ),
)


def _last_match(name: str, pattern: str) -> dict[str, Any]:
    find = {"function": "regex", "regex_pattern": pattern, "group_select": -1}
    return {"name": name, "filter": [find, {"function": "take_first"}]}


def settings(*, local: bool) -> dict[str, Any]:
    examples = [dict(zip(FIELDS, example, strict=True)) for example in _EXAMPLES]
    shots = (
        {"fewshot_config": {"sampler": "first_n", "samples": examples}}
        if local
        else {"fewshot_split": "train"}
    )
    return shots | {
        "task": NAME,
        "dataset_path": "openai/gsm8k",
        "dataset_name": "main",
        "test_split": "test",
        "num_fewshot": 5,
        "output_type": "generate_until",
        "doc_to_text": (
            "Question: {{question}}\n"
            "Work it out, and finish with a line that holds only #### and the number.\nAnswer:"
        ),
        "doc_to_target": "{{answer}}",
        "generation_kwargs": {"until": [], "do_sample": False, "temperature": 0.0},
        "filter_list": [
            _last_match("strict-match", r"#### (-?[0-9.,]+)"),
            _last_match("flexible-extract", r"(-?[$0-9.,]{2,})|(-?[0-9]+)"),
        ],
        "metric_list": [
            {
                "metric": "exact_match",
                "aggregation": "mean",
                "higher_is_better": True,
                "regexes_to_ignore": [",", r"\$", f"(?s).*{ANSWER_MARK}", r"\.$"],
            }
        ],
    }
