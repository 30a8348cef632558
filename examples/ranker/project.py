"""What release.py, drift.py and trial.py share: train.py's output, and a copy of the features to edit."""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

import f3l

HERE = Path(__file__).resolve().parent
REQUESTS = 500  # the held-out requests that the gates replay


class Project:
    def __init__(self, log: str, out: Path, work: Path) -> None:
        """`out` is the folder that train.py wrote. `work` gets the registries and the copy."""
        self.model, self.trained_on = out.resolve() / "model.txt", out / "train.parquet"
        self.work, self.features = work, shutil.copytree(HERE / "features", work / "features")
        held_out = pq.read_table(out / "held_out.parquet")
        self.spine = held_out.filter(pc.field("request") < held_out["request"][0].as_py() + REQUESTS)
        self.sample = f3l.Sample(self.spine, at="at", events={"orders": log})
        self.store = f3l.MemoryStore({"orders": log})

    def new_registry(self) -> f3l.Registry:
        """A registry in which the features are live as the model learnt them."""
        registry = f3l.Registry(Path(tempfile.mkdtemp(dir=self.work)) / "registry.db")
        registry.release(f3l.compile(HERE / "features"), reason="The ranker's first features")
        return registry

    def edit(self, name: str, old: str, new: str) -> None:
        file = self.features / name
        file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")

    def build(self) -> f3l.Build:
        return f3l.compile(self.features)


def check(script: str, *arguments: object) -> list[str]:
    """The command of a model's test."""
    return [sys.executable, str(HERE / script), *map(str, arguments)]


def main(run: Callable[[Project], None], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("log", help="the Online Retail log, as CSV or gzipped CSV")
    parser.add_argument("--out", type=Path, default=Path("ranker-out"), help="the folder that train.py wrote")
    arguments = parser.parse_args()
    if not (arguments.out / "train.parquet").exists():
        sys.exit(f"{arguments.out} holds no training set: run train.py first")
    try:
        with tempfile.TemporaryDirectory() as work:
            run(Project(arguments.log, arguments.out, Path(work)))
    except (f3l.Error, OSError) as error:
        sys.exit(str(error))
