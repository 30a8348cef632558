"""The Open Bandit example, on a made-up log in the data set's form."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "examples" / "open_bandit" / "run.py"
LOG = """\
,timestamp,item_id,position,click,propensity_score,user_feature_0,user-item_affinity_0
0,2019-11-24 00:00:17.004101+00:00,79,2,1,0.08,a1,0.0
1,2019-11-25 10:00:00.500000+00:00,14,1,0,0.01,a1,0.0
2,2019-11-30 09:00:00.000000+00:00,14,3,1,0.01,b2,0.0
3,2019-11-30 23:30:00.000000+00:00,14,2,1,0.01,a1,0.0
4,2019-12-01 00:00:00.000000+00:00,14,1,1,0.01,a1,0.0
"""


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "all.csv"
    path.write_text(LOG)
    return path


def run(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


def test_the_values(log):
    values = runpy.run_path(str(SCRIPT))["extract"](log, "a1", "2019-12-01T00:00:00Z").to_dict()
    assert (values["segment_impressions_7d"], values["segment_clicked_items"]) == (3, [14, 79])
    expected = {  # for the items 0, 14 and 79
        "pair_impressions_7d": [0, 2, 1],
        "pair_clicks_1d": [0, 1, 0],
        "pair_ctr_7d": [1 / 200, 2 / 202, 2 / 201],
        "pair_recently_clicked": [False, True, True],
        "item_impressions_7d": [0, 3, 1],
        "item_ctr_1d": [1 / 200, 3 / 202, 1 / 200],
        "item_mean_position_7d": [None, 2.0, 2.0],
    }
    assert {name: [values[name][item] for item in (0, 14, 79)] for name in expected} == expected


def test_the_script_ranks_the_items(log):
    done = run(log, "--segment", "a1")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("80 candidates")
    assert [line.split()[0] for line in done.stdout.splitlines()[-5:-3]] == ["79", "14"]


def test_a_wrong_path_gets_a_message(tmp_path):
    done = run(tmp_path / "absent.csv")
    assert done.returncode == 1
    assert "absent.csv" in done.stderr and "Traceback" not in done.stderr
