"""pointop predict"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from pointop.errors import PointopError, UsageError
from pointop_cli import options as o
from pointop_cli.output import console, number, print_json, print_table, working

FRAMES = "For a model of trajectories"


def predict(
    model: o.Model,
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Bare geometry, a design in each file; or trajectories.")
    ],
    condition: o.Values = None,
    patch: o.Patches = None,
    out: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="A .vtp, .vtu or .hdf5, or a folder. Default: here.")
    ] = None,
    scale: Annotated[float, Option(metavar="S", help="Multiplies the coordinates: 0.001 for millimetres.")] = 1.0,
    axes: Annotated[str | None, Option(metavar="A", help="The file's axis for each of the model's: x,-z,y.")] = None,
    translate: Annotated[str | None, Option(metavar="X,Y,Z", help="Moves the body, after the two above.")] = None,
    reference_area: Annotated[float | None, Option(metavar="A", help="In place of the model's own rule.")] = None,
    flip_normals: Annotated[bool, Option("--flip-normals", help="The fluid is on the other side.")] = False,
    parts: Annotated[bool, Option("--parts", help="The files are the parts of one body.")] = False,
    steps: Annotated[int | None, o.option("--steps", "N", "How many frames to predict. Default: 1.", FRAMES)] = None,
    trajectory: Annotated[int | None, o.option("--trajectory", "I", "Which of the file's, from 0.", FRAMES)] = None,
    frame: Annotated[
        int | None, o.option("--frame", "F", "The frame to go on from. Default: the last.", FRAMES)
    ] = None,
    picture: Annotated[bool, Option(help="Draw a PNG beside each output.")] = True,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Predict fields, drag and lift for new shapes."""
    conditions = o.named_values(condition)
    with working():
        from pointop.data.well import SUFFIXES
        from pointop.inference import outputs
        from pointop.progress import say, track
        from pointop.zoo.folder import load_trained

        files = list({file.resolve(): file for file in files}.values())
        designs = [files] if parts else [[file] for file in files]
        loaded = load_trained(model, device)
        single = _single_output(out, designs, SUFFIXES if loaded.maker.frames else outputs.MESH_SUFFIXES)
        say(f"Model: {loaded.folder}")
        of_shapes = o.stated(axes=axes, translate=translate, reference_area=reference_area, patches=patch)
        of_shapes |= o.stated(scale=None if scale == 1 else scale, flip_normals=flip_normals or None)
        of_frames = o.stated(steps=steps, trajectory=trajectory, frame=frame)
        unfit = of_shapes | o.stated(parts=parts or None) if loaded.maker.frames else of_frames
        for option in unfit:
            subject = "trajectories" if loaded.maker.frames else "shapes"
            raise UsageError(
                f"--{option.replace('patches', 'patch').replace('_', '-')} is not for a model of {subject}."
            )
        results, failures, taken = [], [], {file.resolve() for file in files}
        for design, name in track(zip(designs, outputs.short_names(files)), "Predicting", len(designs)):
            file = design[0]
            try:
                prediction = loaded.predict(design if parts else file, conditions, **of_shapes, **of_frames)  # type: ignore[arg-type]
            except PointopError as error:
                if isinstance(error, UsageError) or len(designs) == 1:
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
            results.append({"input": " + ".join(map(str, design)), **named, **prediction.as_dict()})
    _rank(results)
    print_json(results) if as_json else _print(results)
    for failure in failures:
        typer.echo(f"Error: {failure}", err=True)
    if failures:
        raise typer.Exit(1)


def _single_output(out: Path | None, designs: list[list[Path]], suffixes: tuple[str, ...]) -> Path | None:
    """`out`, if it names a file. It is checked before any work."""
    from pointop.data.formats import SUFFIXES
    from pointop.inference.outputs import require_replaceable

    files = [file for design in designs for file in design]
    if out is None or out.is_dir():
        return None
    if out.suffix not in suffixes:
        if out.exists() or out.suffix.lower() in (*SUFFIXES, ".png", ".json", ".hdf5", ".h5"):
            require_replaceable(out, files)
            raise UsageError(f"--out takes a folder, or a file that ends in {' or '.join(suffixes)}, not '{out}'.")
        return None
    if len(designs) > 1:
        raise UsageError(f"--out must be a folder for {len(designs)} inputs, not the file '{out}'.")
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
        if times := result.get("times"):
            console.print(f"{result['input']}: {len(times)} frames on, to t = {times[-1]:g}")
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
