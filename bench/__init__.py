"""f3l's benchmarks. bench/README.md gives the commands and the method."""

import os

# Every contender gets one thread. Each library reads its setting once, when it is imported.
os.environ["POLARS_MAX_THREADS"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
