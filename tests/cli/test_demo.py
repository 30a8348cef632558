import os
import re
from datetime import timedelta

import pytest

from f3l.cli import demo


@pytest.mark.slow
def test_the_demo_shows_values_shared_work_and_a_contained_failure(run):
    ran = run("demo")
    assert (ran.status, ran.err, os.listdir()) == (0, "", [])
    assert "synthetic" in ran.out

    ads, _ = demo._synthetic_events()
    week = [ad for ad in ads if ad["user_id"] == 42 and timedelta() < demo._NOW - ad["ts"] <= timedelta(7)]
    clicks = sum(ad["action"] == "click" for ad in week)
    assert re.search(rf"^ +clicks_7d +{clicks}$", ran.out, re.MULTILINE)

    unmerged, merged = map(int, re.findall(r"(\d+)  (?:different )?nodes", ran.out))
    assert unmerged > merged

    assert re.findall(r"(\w+) +not ready", ran.out) == ["spend_7d", "spend_per_click"]
    assert re.search(r"spend_or_zero +0.0, its fallback\n +the other 8 +as before", ran.out)
