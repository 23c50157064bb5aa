"""Writing a new plugin's package from the templates."""

import re
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from string import Template

from pointop.errors import PointopError, UsageError, suggest
from pointop.registry import KINDS, registry

TEMPLATES = Path(__file__).with_name("templates")
TRAINING = {
    "operator": "--set 'processor.operators=[global, $name, micro]'",
    "dataset": "--data $name",
    "loss": "--set training.loss=$name",
    "search": "--set sampling.search=$name",
}
COMPARING = {
    "operator": "--vary 'processor.operators=[[global, local, micro], [global, $name, micro]]'",
    "processor": "--processor $name --processor mno --processor transolver",
    "pretrainer": "--pretrainer $name --pretrainer occ-vae --pretrainer none",
    "dataset": "--data $name --processor mno --processor transolver",
    "loss": "--vary 'training.loss=[rel-l2, $name]'",
    "search": "--vary 'sampling.search=[kdtree, $name]'",
}


def new_plugin(name: str, kind: str = "operator", folder: Path | None = None) -> tuple[Path, list[str]]:
    """Writes the package `pointop-NAME`. Gives its folder, and the commands that check, train and compare it."""
    name = name.removeprefix("pointop-")
    module = f"pointop_{name.replace('-', '_')}"
    if kind not in KINDS:
        raise UsageError(f"There is no kind '{kind}'. {suggest(kind, KINDS)}")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 40:
        raise UsageError(f"A name is up to 40 lower-case letters, digits and hyphens, such as my-op; not '{name}'.")
    if name in ("all", "none", "null", "true", "false"):
        raise UsageError(f"'{name}' has a meaning of its own in commands and recipes. Choose another name.")
    if name in registry().names(kind) or find_spec(module):
        raise UsageError(f"The {kind} '{name}' or the module {module} is installed already. Choose another name.")
    folder = folder or Path(f"pointop-{name}")
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise PointopError(f"{folder} exists, so it stays as it is. Choose another --out.")
    commands = [
        Template(line).substitute(name=name)
        for line in (
            f"pointop plugin check $name --kind {kind}",
            f"pointop train {TRAINING.get(kind, f'--{kind} $name')}",
            f"pointop compare --minutes 2 {COMPARING.get(kind, f'--vary {kind}=[mlp,$name]')}",
        )
    ]
    words = {
        "name": name,
        "kind": kind,
        "module": module,
        "Class": name.title().replace("-", "") + KINDS[kind][1].__name__,
        "version": version("pointop"),
        "commands": "\n".join(commands),
    }
    files = {
        f"{module}.py": f"{kind}.py",
        f"tests/test_{module}.py": "test.py",
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
    }
    (folder / "tests").mkdir(parents=True)
    for path, template in files.items():
        text = Template((TEMPLATES / f"{template}.txt").read_text("utf-8")).substitute(words)
        (folder / path).write_text(text, "utf-8")
    return folder, commands
