"""Routes, parameters and reply keys are promises: promised.yaml may grow, and nothing may go."""

import json
from pathlib import Path

import pytest
import yaml

from dashboard.driver import ask, fetch
from support.keys import keys_in

PROMISED = yaml.safe_load(Path(__file__).with_name("promised.yaml").read_text())


def reply(story, route):
    known = {"model": "tiny", "workload": "1024/1024", "interactivity": 150, "run": story.trial}
    first = ask(story.url, "measurements", kind="load")[0]["id"]
    known["id"] = first if route == "measurement" else story.trial
    return ask(story.url, route, **{n: known[n] for n in PROMISED[route]["required"].split()})


@pytest.mark.parametrize("route", PROMISED)
def test_a_route_keeps_its_parameters_and_its_keys_and_asks_for_nothing_more(story, route):
    promised = {name: set(words.split()) for name, words in PROMISED[route].items()}
    spec = json.loads(fetch(f"{story.url}openapi.json")[1])["paths"][f"/api/{route}"]["get"]
    names = {parameter["name"] for parameter in spec.get("parameters", [])}
    assert (promised["required"] | promised["optional"]) - names == set()
    assert promised["keys"] - keys_in(reply(story, route)) == set()


def test_every_route_is_promised(story):
    paths = json.loads(fetch(f"{story.url}openapi.json")[1])["paths"]
    assert set(paths) == {f"/api/{route}" for route in PROMISED}
