import sys
import sysconfig

from setuptools import setup

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(
        "f3l does not build on free-threaded Python, since its core relies on the GIL: use the usual build"
    )

setup(cmake_source_dir=".", options={"bdist_wheel": {"py_limited_api": "cp311"}})
