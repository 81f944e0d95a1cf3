"""Reads an eval's local file of questions: JSON Lines, an object on each."""

import json
from pathlib import Path
from typing import Any

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import read_text
from tokendyno.probes import gsm8k

MOST_PROBLEMS = 10


def read_questions(root: Path, name: str, task: str) -> list[dict[str, Any]]:
    text = read_text(root / name, "Fix the recipe's eval data.", name)
    questions, problems = [], []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                questions.append(_question(line, task))
        except ValueError as error:
            problems.append(Problem(str(error), name, number))
    if problems or not questions:
        empty = Problem("holds no questions. Put a JSON object on each line.", name)
        raise InputError(*problems[:MOST_PROBLEMS] or [empty])
    return questions


def _question(line: str, task: str) -> dict[str, Any]:
    try:
        question = json.loads(line)
    except ValueError:
        question = None
    if not isinstance(question, dict):
        raise ValueError("this is no JSON object. Put one whole question on each line.")
    if task != gsm8k.NAME:
        return question
    if not all(isinstance(question.get(field), str) for field in gsm8k.FIELDS):
        raise ValueError('a GSM8K question needs the strings "question" and "answer".')
    if gsm8k.ANSWER_MARK not in question["answer"]:
        raise ValueError('the "answer" must end with its number, as in "#### 18".')
    return {field: question[field] for field in gsm8k.FIELDS} | {
        "answer": question["answer"].strip()
    }
