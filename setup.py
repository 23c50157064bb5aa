"""Where the packages lie. pyproject.toml cannot both find them and install zoo_cards/ inside pointop."""

from setuptools import find_packages, setup

folders = {
    package: f"{root}{package.replace('.', '/')}"
    for root in ("", "plugins/", "cli/")
    for package in find_packages(root or ".", include=["pointop*"])
} | {"pointop.zoo_cards": "zoo_cards"}
setup(packages=list(folders), package_dir=folders)
