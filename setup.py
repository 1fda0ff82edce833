"""Maps the top-level folders into the one package `tidegate`; all else is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = {
    "tidegate": "src/tidegate",
    "tidegate.pipeline": "pipeline",
    "tidegate.components": "components",
    "tidegate.modules": "modules",
    "tidegate.data": "data",
}
NESTED = {
    f"{package}.{nested}" for package, folder in FOLDERS.items() for nested in find_packages(folder)
}

setup(
    packages=sorted({*FOLDERS, *NESTED}),
    package_dir=FOLDERS,
    package_data={
        "tidegate": ["py.typed"],
        "tidegate.data": ["*.yaml", "*.md", "*/*"],
        "tidegate.pipeline.report": ["templates/*"],
    },
    include_package_data=False,
)
