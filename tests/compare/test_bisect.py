import pytest

from support.harness import write

IMAGES = [f"nightly:{n}" for n in range(1, 13)]
NUMBER = "image[8:] | int"
FLAGS = ["fake", "--images", "images.txt", "--conc", 1, "--metric", "median_intvty"]


def nightlies(workspace, first_bad, broken=()):
    """The fake server plays each image: it is slow from `first_bad` on."""
    workspace.add(
        image=IMAGES[0], args={"tpot-ms": f"{{{{ 100 if {NUMBER} >= {first_bad} else 50 }}}}"}
    )
    recipe = workspace.recipes["fake"]
    recipe["roles"] = {"engine": {"image": "host", "gpus": 1}}
    recipe["when"] = [{"if": f"{NUMBER} in {list(broken)}", "command": ["false"]}]
    text = "# Oldest first.\r\n" + "\r\n".join(IMAGES)
    write(workspace.root, {"images.txt": text.encode("utf-8-sig")})
    return workspace.save()


def test_it_finds_the_first_bad_image_past_broken_ones_and_then_reuses_its_points(workspace):
    found = nightlies(workspace, first_bad=5, broken=[1, 7, 4]).json("bisect", *FLAGS)
    assert (found["last_good"], found["first_bad"]) == ("nightly:3", "nightly:5")
    assert found["untested_images"] == ["nightly:4"]
    assert set(found["skipped_images"]) == {"nightly:1", "nightly:4", "nightly:7"}
    assert (found["failed"], found["skipped"]) == (3, 0)
    assert found["change"]["change"] == pytest.approx(-0.5, abs=0.1)
    starts = len(workspace.starts())
    assert starts <= 13  # On a CPU, only repeats can show a step.

    text = workspace("bisect", *FLAGS).stdout
    assert len(workspace.starts()) == starts
    assert text.startswith("The first bad image is nightly:5\n")
    for part in ("--tpot-ms 100", "tokendyno load ", "| Last good | `nightly:3` |", "`nightly:4`"):
        assert part in text


def test_a_list_that_does_not_get_worse_blames_no_image(workspace):
    found = nightlies(workspace, first_bad=99).json("bisect", *FLAGS, "--margin", 0.2, status=1)
    assert found["first_bad"] is None


def test_bad_input_is_named_before_any_server_starts(workspace):
    nightlies(workspace, first_bad=5)
    assert '"p99_ttft"?' in workspace("bisect", *FLAGS, "--metric", "p99_tft", status=2).stderr
    workspace.add(arms=[{"tp": 1}, {"tp": 2}])
    assert "--arm 2  fake  32/4  TP2" in workspace("bisect", *FLAGS, status=2).stderr
    write(workspace.root, {"images.txt": "a\nb\na\n"})
    assert workspace("bisect", *FLAGS, status=2).stderr.startswith("images.txt:3: ")
    assert workspace.starts() == []
