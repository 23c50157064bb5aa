"""pointop pull"""

import shlex
from typing import Annotated

from typer import Argument

from pointop_cli import options as o
from pointop_cli.output import console, print_json, working


def pull(
    name: Annotated[str, Argument(metavar="CARD|REPO_ID[@REVISION]", help="A zoo model, or owner/name on the Hub.")],
    as_json: o.Json = False,
) -> None:
    """Fetch a model, check it, and show how to use it. It then works offline."""
    with working():
        import pointop
        from pointop.zoo.cards import cards
        from pointop.zoo.readme import fact_lines, facts, use_command

        model, card = pointop.pull(name), cards().get(name)
    about, command = facts(model), shlex.join(use_command(model, name))
    if as_json:
        return print_json({"model": name, "folder": str(model.folder), **about, "next": [command]})
    if card:
        console.print(f"{name}: {card.summary}\nIts card: {card.folder}.md")
    console.print(f"Model: {model.folder}\n")
    console.print("\n".join(fact_lines({key: value for key, value in about.items() if key != "scores"})))
    console.print(f"\nTry next:\n  {command}")
