"""pointop predict"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pointop.errors import PointopError, UsageError
from pointop_cli import options as o
from pointop_cli.output import console, number, print_json, print_table, working


def predict(
    model: o.Model,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Bare geometry, a design in each file.")],
    condition: o.Values = None,
    patch: o.Patches = None,
    out: Annotated[Path | None, Option(metavar="FILE|DIR", help="A .vtp or .vtu, or a folder. Default: here.")] = None,
    scale: Annotated[float, Option(metavar="S", help="Multiplies the coordinates: 0.001 for millimetres.")] = 1.0,
    axes: Annotated[str | None, Option(metavar="A", help="The file's axis for each of the model's: x,-z,y.")] = None,
    translate: Annotated[str | None, Option(metavar="X,Y,Z", help="Moves the body, after the two above.")] = None,
    reference_area: Annotated[float | None, Option(metavar="A", help="In place of the model's own rule.")] = None,
    flip_normals: Annotated[bool, Option("--flip-normals", help="The fluid is on the other side.")] = False,
    picture: Annotated[bool, Option(help="Draw a PNG beside each output.")] = True,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Predict fields, drag and lift for new shapes."""
    conditions = o.named_values(condition)
    with working():
        from pointop.inference import outputs
        from pointop.progress import say, track
        from pointop.zoo.folder import load_surrogate

        files = list({file.resolve(): file for file in files}.values())
        single = _single_output(out, files)
        loaded = load_surrogate(model, device)
        say(f"Model: {loaded.folder}")
        moves: dict[str, Any] = {"scale": scale, "axes": axes, "translate": translate, "flip_normals": flip_normals}
        results, failures, taken = [], [], {file.resolve() for file in files}
        for file, name in track(zip(files, outputs.short_names(files)), "Predicting", len(files)):
            try:
                prediction = loaded.predict(
                    file, conditions, reference_area=reference_area, patches=patch or (), **moves
                )
            except PointopError as error:
                if isinstance(error, UsageError) or len(files) == 1:
                    raise
                failures.append(str(error))  # one bad file does not cost the others their results
                continue
            path = single or outputs.free_path(out or Path(), name, prediction.suffix, file, taken)
            path.parent.mkdir(parents=True, exist_ok=True)
            written = prediction.save(path, outputs.stamp_for(file))
            taken.update(each.resolve() for each in written)
            if picture:
                prediction.draw(path.with_suffix(".png"), name)
            paths = [path, written[1] if len(written) > 1 else None, path.with_suffix(".png") if picture else None]
            named = {key: each and str(each) for key, each in zip(("output", "volume_output", "picture"), paths)}
            results.append({"input": str(file), **named, **prediction.as_dict()})
    _rank(results)
    print_json(results) if as_json else _print(results)
    for failure in failures:
        typer.echo(f"Error: {failure}", err=True)
    if failures:
        raise typer.Exit(1)


def _single_output(out: Path | None, files: list[Path]) -> Path | None:
    """`out`, if it names a file. It is checked before any work."""
    from pointop.data.formats import SUFFIXES
    from pointop.inference.outputs import MESH_SUFFIXES, require_replaceable

    if out is None or out.is_dir():
        return None
    if out.suffix not in MESH_SUFFIXES:
        if out.exists() or out.suffix.lower() in (*SUFFIXES, ".png", ".json"):
            require_replaceable(out, files)
            raise UsageError(f"--out takes a folder, or a file that ends in {' or '.join(MESH_SUFFIXES)}, not '{out}'.")
        return None
    if len(files) > 1:
        raise UsageError(f"--out must be a folder for {len(files)} inputs, not the file '{out}'.")
    for path in (out, out.with_suffix(".png")):
        require_replaceable(path, files)
    return out


def _rank(results: list[dict[str, Any]]) -> None:
    from pointop.inference.ranking import rank_by_drag

    if len(results) > 1 and results[0]["cd"] is not None:
        for result, place in zip(results, rank_by_drag(results)):
            result.update(rank=place["rank"], tied_with=[results[index]["input"] for index in place["tied_with"]])


def _print(results: list[dict[str, Any]]) -> None:
    if results and results[0]["cd"] is not None:
        (_print_ranking if len(results) > 1 else _print_forces)(results)
        first = results[0]
        if first["cd_band"] is not None:
            console.print(f"± is a 95% band, from {first['band_cases']} validation cases.")
        if first["cd_friction"] is None:
            console.print("These are pressure forces alone: the model did not learn wall shear.")
    for result in results:
        console.print(f"Wrote {', '.join(filter(None, map(result.get, ('output', 'volume_output', 'picture'))))}")
    for result in results:
        for warning in result["warnings"]:
            console.print(f"Warning: {result['input']}: {warning}", style="yellow")


def _with_band(result: dict[str, Any]) -> str:
    return f"{result['cd']:.4f}" + ("" if result["cd_band"] is None else f" ± {result['cd_band']:.4f}")


def _print_forces(results: list[dict[str, Any]]) -> None:
    (result,) = results
    rows = [
        [label, _with_band(result) if key == "cd" else _fixed(result[key])]
        + [_fixed(result[f"{key}_{part}"]) for part in ("pressure", "friction")]
        + [number(result[force] and round(result[force], 6) + 0.0)]
        for label, key, force in (("drag, Cd", "cd", "drag"), ("lift, Cl", "cl", "lift"), ("side, Cs", "cs", "side"))
    ]
    print_table([result["input"], "coefficient", "pressure", "friction", "force [N]"], rows)
    console.print(f"\nReference area: {result['reference_area']:.5g}")
    if share := result["cd_head_share"]:
        console.print(
            f"Cd is {share:.0%} the coefficient head's {result['cd_head']:.4f} and {1 - share:.0%} the integral of the "
            f"network's fields, {result['cd_fields']:.4f}. The written pressure is adjusted to match."
        )


def _fixed(value: float | None) -> str:
    return number(value and round(value, 4) + 0.0, ".4f")


def _print_ranking(results: list[dict[str, Any]]) -> None:
    ranks = {result["input"]: result["rank"] for result in results}
    rows = []
    for result in sorted(results, key=lambda result: result["rank"]):
        ties = sorted([result["rank"], *(ranks[other] for other in result["tied_with"])])
        tie = f"tie: {ties[0]} to {ties[-1]}" if len(ties) > 1 else ""
        figures = [number(result["drag"]), _with_band(result), _fixed(result["cl"]), number(result["reference_area"])]
        rows.append([str(result["rank"]), result["input"], tie, *figures, "see below" * bool(result["warnings"])])
    print_table(["rank", "design", "", "drag [N]", "Cd", "Cl", "ref. area", "warnings"], rows, text_columns=3)
    console.print("\nA tie spans the ranks whose drag is too close to this design's to trust the order.")
    if results[0]["cd_head"] is not None:
        console.print(
            "Cd and Cl blend the coefficient head with the integral of the network's fields; --json has both."
        )
