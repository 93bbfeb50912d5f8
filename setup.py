"""Lists the packages: setuptools cannot discover three folders that install under one name."""

from pathlib import Path

from setuptools import setup

FOLDERS = {"nanscope": "inspector", "nanscope.engine": "engine", "nanscope.assets": "assets"}

setup(
    package_dir=FOLDERS,
    packages=[
        ".".join([package, *marker.parent.relative_to(folder).parts])
        for package, folder in FOLDERS.items()
        for marker in Path(folder).rglob("__init__.py")
    ],
)
