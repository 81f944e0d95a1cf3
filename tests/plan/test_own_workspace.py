import json

from support.harness import ROOT, shared, tokendyno_json


def meaning(argv):
    """A vLLM command line, apart from spelling, order, address and what is the default."""
    words = [w for word in argv for w in (word.split("=", 1) if word[:2] == "--" else [word])]
    flags = {"": []}
    for word in words:
        if word.startswith("--"):
            head, dot, rest = word.partition(".")
            flags[name := head.replace("_", "-") + dot + rest] = []
        else:
            flags[name if len(flags) > 1 else ""].append(word)
    del flags["--host"], flags["--port"]
    assert flags.pop("--served-model-name", argv[2:3]) == argv[2:3]
    return {k: v for k, v in flags.items() if not (k.endswith("-parallel-size") and v == ["1"])}


def test_all_69_launches_are_the_ones_that_inferencex_records(tmp_path):
    lines = shared("data/expected/launches.jsonl").read_text().splitlines()
    expected = {
        (r["config-key"], r["isl"], r["osl"], r["tp"], r["ep"], r["dp-attn"], r["conc"]): r
        for r in map(json.loads, lines)
    }
    rows = tokendyno_json("plan", "*-vllm", cwd=ROOT, env={"TOKENDYNO_RESULTS": str(tmp_path)})
    names = ("config", "isl", "osl", "tp", "ep", "dp_attn", "conc")
    launches = {tuple(row[name] for name in names): row["launch"] for row in rows}
    assert len(rows) == 69
    assert launches.keys() == expected.keys()
    for key, launch in launches.items():
        assert meaning(launch["argv"]) == meaning(expected[key]["argv"]), key
        assert (launch["env"], launch["image"]) == (expected[key]["env"], expected[key]["image"])
