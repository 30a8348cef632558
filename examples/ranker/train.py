"""Train a LightGBM ranker on the Online Retail log, serve it, and check that it is served what it learnt."""

import argparse
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import f3l

FEATURES = Path(__file__).with_name("features")
COLUMNS = {
    "CustomerID": pa.int64(),
    "InvoiceDate": pa.timestamp("s"),
    "StockCode": pa.string(),
    "Quantity": pa.float64(),
}
BOUGHT, OTHERS = 5, 20  # the most candidates of a request that were bought, and that were not
HELD_OUT = 0.2  # the latest requests
SERVED = 200  # requests that are replayed through `extract`


def make_spine(log: str, most: int) -> pa.Table:
    """A request for each order: some products that it holds, and some that others ordered before it."""
    options = pyarrow.csv.ConvertOptions(column_types=COLUMNS, include_columns=list(COLUMNS))
    lines = pyarrow.csv.read_csv(log, convert_options=options).drop_null()
    lines = lines.filter(lines["Quantity"].to_numpy() > 0).sort_by("InvoiceDate")
    products, times = lines["StockCode"].to_numpy(), lines["InvoiceDate"].to_numpy()
    orders = lines.group_by(["InvoiceDate", "CustomerID"], use_threads=False).aggregate(
        [("StockCode", "list")]
    )
    orders = orders.sort_by([("InvoiceDate", "ascending"), ("CustomerID", "ascending")])

    rng, rows = np.random.default_rng(0), []
    for number, order in enumerate(orders.slice(max(len(orders) - most, 0)).to_pylist()):
        customer, time, held = order["CustomerID"], order["InvoiceDate"], set(order["StockCode_list"])
        earlier = products[: np.searchsorted(times, np.datetime64(time))]
        others = set(rng.choice(earlier, OTHERS)) - held if len(earlier) else set()
        for product in sorted(others.union(rng.permutation(sorted(held))[:BOUGHT].tolist())):
            row = {"request": number, "at": time, "customer": customer, "product": product}
            rows.append(row | {"label": int(product in held)})
    if not rows:
        sys.exit(f"{log} holds no order of a known customer")
    return pa.Table.from_pylist(rows)


def requests_of(spine: pa.Table) -> list[slice]:
    """Each request's rows."""
    starts = np.unique(spine["request"].to_numpy(), return_index=True)[1]
    return list(map(slice, starts, [*starts[1:], len(spine)]))


def precision(spine: pa.Table, scores: np.ndarray) -> float:
    """How often the candidate with the best score was bought."""
    labels = spine["label"].to_numpy()
    return float(np.mean([labels[rows][np.argmax(scores[rows])] for rows in requests_of(spine)]))


def train(spine: pa.Table, inputs: np.ndarray, names: list[str]) -> lightgbm.Booster:
    sizes = [rows.stop - rows.start for rows in requests_of(spine)]
    data = lightgbm.Dataset(inputs, spine["label"].to_numpy(), group=sizes, feature_name=names)
    settings = {"objective": "lambdarank", "deterministic": True, "num_threads": 1, "verbose": -1}
    return lightgbm.train(settings, data, num_boost_round=60)


def serve(engine: f3l.Engine, model: lightgbm.Booster, spine: pa.Table, inputs: np.ndarray) -> int:
    """Asks for requests one at a time, as a server would. Gives the number of rows compared."""
    requests, compared = requests_of(spine), 0
    for rows in requests[:: -(-len(requests) // SERVED)]:
        asked = spine[rows]
        request, at = {"customer": asked["customer"][0].as_py()}, asked["at"].to_numpy()[0]
        served = engine.extract(request, at=at, candidates=asked, strict=True).to_numpy()
        np.testing.assert_array_equal(served, inputs[rows], "served inputs differ from the training rows")
        np.testing.assert_array_equal(
            model.predict(served, num_threads=1), model.predict(inputs[rows], num_threads=1)
        )
        compared += len(served)
    return compared


def run(log: str, out: Path, most: int) -> None:
    engine = f3l.Engine.from_source(FEATURES, store=f3l.MemoryStore({"orders": log}))
    names, spine = engine.numeric_features, make_spine(log, most)
    backfill = engine.backfill(spine, at="at")
    inputs, requests = backfill.to_numpy(), requests_of(spine)
    print(f"Backfilled {len(spine):,} rows of {len(names)} features, for {len(requests):,} requests.")

    split = requests[int(len(requests) * (1 - HELD_OUT))].start
    model = train(spine[:split], inputs[:split], names)
    held_out, held_inputs = spine[split:], inputs[split:]
    learnt = precision(held_out, model.predict(held_inputs, num_threads=1))
    popular = precision(held_out, held_inputs[:, names.index("product_lines_7d")])
    print(f"Precision at 1 on the latest requests: {learnt:.3f}; by last week's sales alone, {popular:.3f}.")

    out.mkdir(parents=True, exist_ok=True)
    model.save_model(out / "model.txt")
    pq.write_table(backfill.to_arrow()[:split], out / "train.parquet")  # with each feature's ID
    pq.write_table(held_out, out / "held_out.parquet")
    compared = serve(engine, lightgbm.Booster(model_file=out / "model.txt"), spine, inputs)
    print(f"Served {compared:,} rows: each equals its training row.")
    print(f"Wrote model.txt, train.parquet and held_out.parquet to {out}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", help="the Online Retail log, as CSV or gzipped CSV")
    parser.add_argument("--out", type=Path, default=Path("ranker-out"), help="the folder for the model")
    parser.add_argument("--requests", type=int, default=10_000, help="how many of the latest orders to use")
    arguments = parser.parse_args()
    try:
        run(arguments.log, arguments.out, arguments.requests)
    except (f3l.Error, OSError, pa.ArrowException) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
