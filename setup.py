"""Maps the top-level folders into the one package `tidegate`; all else is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = {
    "tidegate": "src/tidegate",
    "tidegate.config": "src/tidegate/config",
    "tidegate.pipeline": "pipeline",
    "tidegate.components": "components",
    "tidegate.modules": "modules",
    "tidegate.data": "data",
}
NESTED = [
    f"{package}.{nested}"
    for package, folder in FOLDERS.items()
    if not folder.startswith("src/")
    for nested in find_packages(folder)
]

setup(
    packages=[*FOLDERS, *NESTED],
    package_dir=FOLDERS,
    package_data={
        "tidegate": ["py.typed"],
        "tidegate.data": ["*.yaml", "*.md", "*/*"],
        "": ["*.html", "*.css"],
    },
    include_package_data=False,
)
