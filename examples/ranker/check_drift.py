"""A test for the ranker: changes to its features may move its predictions only so far.

f3l runs this with the model's inputs, without and with the change, in $F3L_BEFORE and $F3L_AFTER.
"""

import argparse
import os
import sys

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

LIMIT = 0.05


def predict(model: lightgbm.Booster, inputs: pa.Table) -> np.ndarray:
    columns = [inputs[name].cast(pa.float32(), safe=False).to_numpy() for name in model.feature_name()]
    return model.predict(np.column_stack(columns), num_threads=1)


def drift(old: np.ndarray, new: np.ndarray) -> float:
    """Scores have no unit, so their mean shift is measured against their spread."""
    return float(np.abs(new - old).mean() / (old.std() or 1.0))


def given(variable: str) -> pa.Table:
    if variable not in os.environ:
        sys.exit(f"give this command to `f3l model add --test`, which sets {variable}")
    table = pq.ParquetFile(os.environ[variable]).read()
    if not len(table):
        sys.exit("the ranker can't be tested without a sample")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the model.txt that train.py wrote")
    parser.add_argument("--most", type=float, default=LIMIT, help="the drift that is allowed")
    parser.add_argument("--journal", help="a file that gets a line for each run")
    arguments = parser.parse_args()
    before, after = given("F3L_BEFORE"), given("F3L_AFTER")

    model = lightgbm.Booster(model_file=arguments.model)
    moved = drift(predict(model, before), predict(model, after))
    print(f"predictions drift by {moved:.3f} standard deviations, and {arguments.most:g} is allowed")
    if arguments.journal:
        with open(arguments.journal, "a", encoding="utf-8") as journal:
            print(f"{moved:.3f}", file=journal)
    sys.exit(0 if moved <= arguments.most else 1)


if __name__ == "__main__":
    main()
