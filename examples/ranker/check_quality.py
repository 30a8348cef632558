"""A test for the ranker: its predictions may move, so long as it ranks about as well.

$F3L_SPINE has the sample's requests and labels, row for row with $F3L_BEFORE and $F3L_AFTER.
"""

import argparse
import sys

import lightgbm
from check_drift import given, predict
from train import precision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the model.txt that train.py wrote")
    parser.add_argument("--most", type=float, default=0.02, help="the loss of precision that is allowed")
    arguments = parser.parse_args()
    before, after, spine = given("F3L_BEFORE"), given("F3L_AFTER"), given("F3L_SPINE")

    model = lightgbm.Booster(model_file=arguments.model)
    old, new = (precision(spine, predict(model, inputs)) for inputs in (before, after))
    print(f"precision at 1 goes from {old:.3f} to {new:.3f}, and may fall by {arguments.most:g}")
    sys.exit(0 if old - new <= arguments.most else 1)


if __name__ == "__main__":
    main()
