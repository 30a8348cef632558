import os
import shutil
import sys
from pathlib import Path

import pytest

import f3l
from tests.cli.conftest import run, write  # noqa: F401
from tests.properties.conftest import rng, trial  # noqa: F401


@pytest.fixture(scope="package")
def session(tmp_path_factory):
    """One real Spark, which listens on the loopback address alone."""
    sql = pytest.importorskip("pyspark.sql", reason="needs the spark extra")
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        pytest.skip("Spark needs Java 17 or later")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # starts sooner
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "50",
        "spark.sql.session.timeZone": "Asia/Kolkata",  # which must make no difference
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        homes = [Path(f3l.__file__).parents[1], Path(__file__).parents[2]]
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, homes)), prepend=os.pathsep)
        session = sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("OFF")
        yield session
        session.stop()
