"""pointop push"""

from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated

from typer import Argument, Option

from pointop_cli import options as o
from pointop_cli.output import console, print_json, print_table, working


def push(
    model: o.Model,
    repo: Annotated[str, Argument(metavar="REPO_ID", help="owner/name on the Hugging Face Hub.")],
    public: Annotated[bool, Option("--public", help="Make a new repository public. Default: private.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the files and the card, and send nothing.")] = False,
    licence: Annotated[str | None, Option("--licence", "--license", metavar="ID", help="Of the weights: mit.")] = None,
    data_licence: Annotated[str | None, Option(metavar="TEXT", help="Of the training data, for the card.")] = None,
    picture: Annotated[
        Path | None, Option(metavar="PNG", help="For the card. Default: one that shows no case.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Publish a model and its card on the Hugging Face Hub, in one commit."""
    with working():
        import pointop
        from pointop.progress import say
        from pointop.zoo.cards import cards

        pushed = pointop.push(
            model, repo, public=public, dry_run=dry_run, licence=licence, data_licence=data_licence, picture=picture
        )
        say(f"Model: {pushed.folder}")
    sizes = {name: len(content) for name, content in pushed.files.items()}
    if as_json:
        facts = {key: getattr(pushed, key) for key in ("repo", "url", "commit", "created", "card")}
        return print_json(facts | {"files": sizes})
    if dry_run:
        console.print(pushed.card)
    print_table(["file", "bytes"], [[name, f"{size:,}"] for name, size in sizes.items()])
    if dry_run:
        copies = Path(mkdtemp(prefix="pointop-push-"))
        for name, content in pushed.files.items():
            (copies / name).write_bytes(content)
        return console.print(f"\nNothing was sent. Copies of the files are in {copies}.")
    state = f"a new {'public' if public else 'private'} repository"
    console.print(
        f"\nPushed to {pushed.url}, {state if pushed.created else 'which stays as private or public as it was'}."
    )
    if model in cards():
        console.print(f"To serve the zoo's model from there, its card needs: weights: {repo}@{pushed.commit}")
    console.print(f"Get it with:\n  pointop pull {repo}@{pushed.commit}")
