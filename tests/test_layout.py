"""The shape of the package. `lint-imports` checks its layers, and that no imports go in a circle."""

from pathlib import Path

import f3l

MOST_MODULES = 18


def test_no_package_is_a_heap():
    packages = [marker.parent for marker in Path(f3l.__file__).parent.rglob("__init__.py")]
    sizes = {
        str(package): len([*package.glob("*.py"), *package.glob("*/__init__.py")]) for package in packages
    }
    assert {package: size for package, size in sizes.items() if size > MOST_MODULES} == {}
