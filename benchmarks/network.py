"""The paper-size MNO against its plain form and PhysicsNeMo's Transolver, and all processors side by side."""

from pathlib import Path

from processes import header, python, row

WORKER = Path(__file__).with_name("network_worker.py")


def report(tasks: list[str], device: str, sizes: list[int], forms: list[str] | None) -> None:
    machine = python(WORKER, "machine", device).value
    device, forms = machine["device"], forms or machine["forms"]
    print(f"{machine['name']}, {machine['precision']}: it multiplies matrices at {machine['rate'] / 1e9:,.0f} GFLOP/s.")
    print("Times include the neighbour search. Memory is the peak of the process, or of the GPU's tensors.")
    for task in tasks:
        header(task, "points", "seconds", "graph given", "GB", "time / pointop", "memory / pointop", "share of rate")
        per_point: dict[str, float] = {}
        for size in sorted(sizes):
            ours = None
            for form in forms:
                if task == "inference" and form == "pointop-low-memory":
                    continue
                if (needed := per_point.get(form, 0) * size) > 0.8 * machine["gigabytes"]:
                    row(form, f"{size:,}", f"not run: would need {needed:.0f} GB", *[""] * 5)
                    continue
                try:
                    run = python(WORKER, task, device, form, size)
                except RuntimeError as error:
                    row(form, f"{size:,}", f"failed: {error}", *[""] * 5)
                    continue
                result = run.value
                seconds, memory = result["seconds"], result["gpu_gigabytes"] or run.gigabytes
                per_point[form] = (memory - result["gigabytes_before"]) / size
                ours = ours or (seconds, memory)
                share = result["operations"] and f"{result['operations'] / result['graph_given'] / machine['rate']:.0%}"
                ratios = f"{seconds / ours[0]:.2f}", f"{memory / ours[1]:.2f}"
                row(
                    form,
                    f"{size:,}",
                    f"{seconds:.4g}",
                    f"{result['graph_given']:.4g}",
                    f"{memory:.2f}",
                    *ratios,
                    share or "",
                )
    header("search for k = 16", *(f"{size:,} points, seconds" for size in sizes))
    for search, seconds in python(WORKER, "search", device, *sizes).value.items():
        row(search, *(f"{each:.3g}" for each in seconds))


def report_processors(device: str, sizes: list[int], names: list[str] | None) -> None:
    """Each at its default size, against our Transolver."""
    machine = python(WORKER, "machine", device).value
    for size in sizes:
        header(f"{size:,} points", "parameters", "inference, s", "ratio", "GB", "training step, s", "ratio", "GB")
        first = None
        for name in names or machine["processors"]:
            try:
                runs = [python(WORKER, task, machine["device"], name, size) for task in ("inference", "training")]
            except RuntimeError as error:
                row(name, f"failed: {error}", *[""] * 6)
                continue
            first, cells = first or runs, []
            for run, reference in zip(runs, first):
                seconds, memory = run.value["seconds"], run.value["gpu_gigabytes"] or run.gigabytes
                cells += [f"{seconds:.3g}", f"{seconds / reference.value['seconds']:.2f}", f"{memory:.2f}"]
            row(name, f"{runs[0].value['parameters']:,}", *cells)
