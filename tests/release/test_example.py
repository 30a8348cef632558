"""The ranker example's release, on a synthetic log in which customers buy what they bought lately."""

import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "ranker"


def write_log(path, orders=900, customers=10, products=40):
    rng, habits, rows = np.random.default_rng(0), np.zeros((customers, products)), []
    for number in range(orders):
        customer, time = rng.integers(customers), datetime(2026, 1, 1) + timedelta(hours=6 * number)
        habits *= 0.5 ** (6 / (30 * 24))
        weights = habits[customer] + 0.05
        for product in rng.choice(products, 3, replace=False, p=weights / weights.sum()):
            habits[customer, product] += 1
            row = {
                "InvoiceNo": number,
                "InvoiceDate": str(time),
                "CustomerID": customer,
                "StockCode": product,
            }
            rows.append(row | {"Quantity": 1, "UnitPrice": 2.5})
    pyarrow.csv.write_csv(pa.Table.from_pylist(rows), path)


def test_the_rankers_test_holds_one_change_back_and_another_is_rolled_back(tmp_path):
    pytest.importorskip("lightgbm")
    write_log(tmp_path / "log.csv")
    for script in ("train.py", "release.py"):
        ran = subprocess.run(
            [sys.executable, EXAMPLE / script, "log.csv"], cwd=tmp_path, capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
    lines = [line.strip() for line in ran.stdout.splitlines()]
    assert [line for line in lines if " v1: " in line or " v2: " in line] == [
        "customer_lines_7d v1: live",
        "pair_recency v2: rejected",
        "product_trend v2: live",
        "product_trend v2: held",
    ]
    assert 'model test: failed: the test of "ranker" exited 1: predictions drift by' in ran.stdout
    first, changed, rolled_back = (line for line in lines if "is served" in line)
    assert first == rolled_back != changed
