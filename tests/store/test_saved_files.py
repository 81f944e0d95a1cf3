"""Result files as people and spreadsheets save them, and the way there and back through export."""

import csv
import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.harness import tokendyno, tokendyno_json
from support.results import measurement, point, store_run
from tokendyno.exchange.csvfile import read_csv, write_csv
from tokendyno.exchange.importing import parsing
from tokendyno.exchange.importing.ingest import import_paths
from tokendyno.store.store import open_store

ROW = {"hw": "h100", "date": "2026-06-21", "tp": 8, "conc": 1024, "isl": 8, "osl": 8}
ROW |= {"disagg": False, "tput_per_gpu": 1234.5, "median_ttft": 0.25}
JSON = json.dumps([ROW], indent=1)
HEADER = ",".join(ROW)
CELLS = "h100,2026-06-21,8,1024,8,8,false,1234.5,0.25"
CSV = f"{HEADER}\n{CELLS}\n"
SEMICOLONS = CSV.replace(",", ";")


def imported(root, content):
    root.mkdir(exist_ok=True)
    (root / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    store = open_store(root)
    problems = import_paths(store, [root / "file"], {}).problems
    return [row | {"source": None} for row in store.rows()], "\n".join(map(str, problems))


SAME = {
    "bom": JSON.encode("utf-8-sig"),
    "utf-16": JSON.encode("utf-16"),
    "crlf": JSON.replace("\n", "\r\n"),
    "gzip": gzip.compress(JSON.encode()),
    "one-object": json.dumps(ROW),
    "wrapped": json.dumps({"count": 1, "data": [ROW]}),
    "quoted": json.dumps([{name: str(value) for name, value in ROW.items()}]),
    "floats": JSON.replace("1024", "1024.0"),
    "nan": json.dumps(ROW | {"p99_ttft": float("nan"), "median_itl": float("inf")}),
    "csv": CSV,
    "title-rows": f"Results, June\n\n{CSV},,,,\n",
    "sep-line": f"sep=;\r\n{SEMICOLONS}",
    "utf-16-tabs": CSV.replace(",", "\t").encode("utf-16"),
    "typed-header": f"{HEADER.upper().replace('_', ' ').replace(',', ' , ')}\n{CELLS}",
    "header-again": CSV + HEADER + "\n",
    "decimal-commas": SEMICOLONS.replace(".", ",").replace("1024", "1.024"),
    "thousands": CSV.replace("1234.5", '"1,234.50"').replace("1024", '"1,024"'),
    "spaces": SEMICOLONS.replace("1234.5", "1\u00a0234.5"),
    "scientific": CSV.replace("1234.5", "1.2345E+03").replace("false", "FALSE"),
    "total-row": f"{CSV}Total,,8,1024,8,8,,1234.5,0.25\n",
    "fenced": f"```json\n// June\n{JSON}\n```",
    "shouted": JSON.replace("h100", " H100"),
    "us-date": CSV.replace("2026-06-21", "6/21/2026"),
    "dotted-date": CSV.replace("2026-06-21", "21.06.2026"),
    "serial-date": CSV.replace("2026-06-21", "46194"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_saved_another_way_gives_the_clean_files_row(tmp_path, form):
    [clean], _ = imported(tmp_path / "clean", JSON)
    assert ROW.items() <= clean.items()
    assert imported(tmp_path / "saved", SAME[form]) == ([clean], "")


REFUSED = {
    "day or the month": CSV.replace("2026-06-21", "06/07/2026"),
    "is no date": JSON.replace("2026-06-21", "2026-13-45"),
    "may not hold thousands": SEMICOLONS.replace("1234.5", "1,234").replace("0.25", "1"),
    "ends inside a row": CSV[:-9],
    "has 10 cells": CSV.replace("1234.5", "1,234.5"),
    "two columns": CSV.replace("osl", "isl"),
    "ends too soon": JSON[:-20],
    "row 1 is not valid JSON": JSON.replace('"tp"', "tp"),
    "has two values": JSON.replace('"osl"', '"conc"'),
    "not negative": JSON.replace("0.25", "-0.25"),
    "whole number": JSON.replace("1024", "4.5"),
    "must be a number": JSON.replace("1234.5", "true"),
    "must be text": JSON.replace('"h100"', '["h100"]'),
    "surrogate": JSON.replace("h100", r"\ud800"),
    "at most 64 deep": JSON.replace('"hw"', f'"x": {"[" * 70}{"]" * 70}, "hw"'),
    "over 64 deep": "[" * 100_000,
    "Save it as UTF-8": CSV.replace("h100", "h100é").encode("cp1252"),
    "is empty": "",
    "no results in a known format": "name,age\n",
    "Remove the comma": JSON.replace("0.25", "0.25,"),
    "save the sheet as CSV": b"PK\x03\x04workbook",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_an_unclear_or_broken_file_is_refused_with_its_cause(tmp_path, cause):
    rows, error = imported(tmp_path, REFUSED[cause])
    assert rows == []
    assert cause in error


def test_one_clear_date_settles_the_order_of_day_and_month_for_its_file(tmp_path):
    lines = [CELLS.replace("2026-06-21", date) for date in ("03/06/2026", "21/06/2026")]
    rows, _ = imported(tmp_path, "\n".join([HEADER, *lines]))
    assert [row["date"] for row in rows] == ["2026-06-03", "2026-06-21"]


def test_the_limits_on_size_and_rows_hold_for_packed_files_too(tmp_path, monkeypatch):
    monkeypatch.setattr(parsing, "MOST_ROWS", 2)
    assert "over 2 rows" in imported(tmp_path, json.dumps([ROW] * 3))[1]
    assert "over 2 rows" in imported(tmp_path, CSV + f"{CELLS}\n" * 2)[1]
    monkeypatch.setattr(parsing, "MOST_BYTES", 2**20)
    assert "larger than 1 MiB" in imported(tmp_path, gzip.compress(b" " * 2**21))[1]


@pytest.mark.parametrize("form", ["json", "csv"])
def test_export_then_import_keeps_every_field(tmp_path, form):
    probes = {"avg_power_w": 640.5, "energy_reason": "007", "by_turn": [{"from": 1, "to": None}]}
    made = [measurement(probes=probes), measurement(valid=False), measurement(point(eval=True))]
    store_run(tmp_path, made, official=True)
    before = open_store(tmp_path).rows()
    (tmp_path / "out").write_text(tokendyno("export", "--format", form, cwd=tmp_path).stdout)
    assert tokendyno_json("import", "out", cwd=tmp_path)["duplicates"] == 3
    after, _ = imported(tmp_path / "other", (tmp_path / "out").read_bytes())
    for old, new in zip(before, after, strict=True):
        assert json.dumps(old) == json.dumps({name: new[name] for name in old})


def as_csv(rows):
    out = io.StringIO()
    write_csv(rows, out)
    return out.getvalue()


def test_text_that_starts_like_a_formula_stays_text():
    formulas = ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    rows = [{"model": text, "=note": text, "score": -1.5} for text in formulas]
    header, *lines = csv.reader(io.StringIO(as_csv(rows), newline=""))
    assert header == ["model", "'=note", "score"]
    assert lines == [[f"'{text}", f"'{text}", "-1.5"] for text in formulas]


TRICKY = st.text(" '\",;=-+.01eE[]{}\n\ttrueé#")


@settings(max_examples=150)
@given(
    TRICKY
    | st.sampled_from(["true", "1e5", "[1]", "null", "1,5"])
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.lists(TRICKY, max_size=2)
)
def test_any_value_of_an_unknown_field_comes_back_from_csv_as_it_was(value):
    [(_, row)] = read_csv(as_csv([{"hw": "a", "tp": 1, "conc": 1, "note": value}]), "out.csv")
    assert repr(row["note"]) == repr(value)
