"""The examples in the language's pages are true."""

import re

import f3l
from f3l.graph.ops import OPS
from tests.docs.pages import ROOT, texts
from tests.language.support import configs


def test_the_manuals_examples_compile():
    made = configs("".join(texts("docs/language.md", "f3")), schema="")
    assert {"buy_rate", "looks_1h", "discount", "calibrated", "large_purchases", "peak_7d"} <= made.keys()


def test_the_chains_examples_compile():
    made = configs("".join(texts("docs/events.md", "f3")), schema="")
    assert {"dearest_item", "cost_today", "mean_gap", "tag_totals", "rank_in_category"} <= made.keys()


def test_the_manuals_diagnostic():
    text = "let week = visits.windw(7d)\nfeature spend = week.sum(spent)\nsource visits() at ts {}"
    (error,) = f3l.compile_text(text).errors
    assert texts("docs/language.md", "") == [f"{error}\n".replace("<text>", "shop.f3")]


def test_the_example_config():
    (text,) = texts("docs/configs.md", "f3")
    assert texts("docs/configs.md", "json") == [configs(text, schema="")["next_age"].to_json() + "\n"]


def test_every_ops_parameters_are_listed_in_order():
    page = (ROOT / "docs" / "configs.md").read_text(encoding="utf-8")
    table = page.split("| Op | Parameters |")[1].split("\n\n")[0]
    rows = [[re.findall("`(.*?)`", cell) for cell in row.split("|")[1:3]] for row in table.splitlines()[2:]]
    listed = {op: params for ops, params in rows for op in ops}
    assert listed == {op.name: [param.name for param in op.params] for op in OPS.values() if op.params}
