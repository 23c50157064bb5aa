"""The checks of a component that works on tensors. Each raises a `Fault` that says what is wrong."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pointop.errors import listing
from pointop.testing.findings import Fault, NotApplicable, require, situation
from pointop.testing.subjects import Rig, Subject, select
from pointop.training.checkpoint import weights_of

POINTS = 157
"""A prime, and unlike every other size, so that mixing up two axes shows."""
ROUNDING, BF16_ROUNDING = 1e-3, 0.15
FIT_STEPS, FIT_SHARE = 300, 0.25


def _ready(subject: Subject, **how: Any) -> Rig:
    """Prepared, and with its weights stirred: a layer that starts at zero would hide the faults before it."""
    rig = subject.rig(**how)
    with torch.no_grad():
        rig.prepare(rig.example(4, POINTS, seed=1))
        for parameter in rig.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    return rig.to(subject.device).eval()


def _example(subject: Subject, rig: Rig, batch: int = 3, points: int = POINTS) -> Any:
    return rig.example(batch, points, seed=0).to(subject.device)


@torch.no_grad()
def _output(rig: Rig, example: Any) -> Tensor:
    output = rig(replace(example))[0].float()
    require(output.isfinite().all(), "the output is not finite")
    return output


def _require_close(got: Tensor, wanted: Tensor, fault: str, tolerance: float = ROUNDING) -> None:
    change = float((got - wanted).norm() / wanted.norm().clamp_min(1e-30))
    require(change <= tolerance, fault.format(f"{100 * change:.2g}%" if change < 0.995 else f"{change:.0%}"))


def _require_gradients(rig: Rig, loss: Tensor, every: bool) -> None:
    require(loss.isfinite(), "the loss is not finite")
    learned = {name.removeprefix("component."): each for name, each in rig.named_parameters() if each.requires_grad}
    found = torch.autograd.grad(loss, list(learned.values()), allow_unused=True) if loss.requires_grad else None
    gradients = dict(zip(learned, found or [None] * len(learned)))
    if broken := [name for name, each in gradients.items() if each is not None and not each.isfinite().all()]:
        raise Fault(f"the gradient is not finite for {listing(_shown(broken), 4)}")
    if every and (unused := [name for name, each in gradients.items() if each is None]):
        raise Fault(f"no gradient reaches {listing(_shown(unused), 4)}")


def _shown(names: list[str]) -> list[str]:
    """The component's own parameters, in place of those of the rig."""
    return [name for name in names if not name.startswith(("before.", "after.", "progress"))] or ["its input"]


def shapes(subject: Subject) -> None:
    ways: dict[str, dict[str, bool]] = {"": {}, " with positions alone": {"bare": True}}
    for dim in (2, 3):
        for words, how in (ways | ({" with shape tokens": {"tokens": True}} if subject.uses_tokens else {})).items():
            with situation(f"in {dim}D{words}"):
                rig = _ready(subject, dim=dim, **how)
                _output(rig, _example(subject, rig))


def tiny_clouds(subject: Subject) -> None:
    rig = _ready(subject)
    for batch, points in ((1, 1), (2, 2), (1, 5)):
        with situation(f"on a cloud of {points} point{'s' * (points > 1)}"):
            example = _example(subject, rig, batch, points)
            _output(rig.eval(), example)
            _require_gradients(rig, rig.train()(example)[1], every=False)


def batch_equals_cases(subject: Subject) -> None:
    rig = _ready(subject)
    example = _example(subject, rig)
    singly = torch.cat([_output(rig, select(example, case)) for case in range(3)])
    _require_close(_output(rig, example), singly, "a batch differs from its cases run singly by {}: they mix")


def permutation(subject: Subject) -> None:
    rig = _ready(subject)
    if any(layer.order_dependent for layer in rig.layers()):
        raise NotApplicable("it declares order_dependent")
    example = _example(subject, rig)
    shuffled, wanted = rig.shuffled(example, _output(rig, example))
    advice = "If that is meant, set order_dependent = True"
    _require_close(_output(rig, shuffled), wanted, "shuffling the points changes their values by {}. " + advice)


def gradients(subject: Subject) -> None:
    for tokens in {False, subject.uses_tokens}:
        rig = _ready(subject, tokens=tokens).train()
        _require_gradients(rig, rig(_example(subject, rig))[1], every=True)


def bf16(subject: Subject) -> None:
    rig = _ready(subject)
    example = _example(subject, rig)
    exact = _output(rig, example)
    with situation("under bf16 autocast"):
        with torch.autocast(subject.device.type, torch.bfloat16, cache_enabled=False):
            mixed, loss = _output(rig, example), rig.train()(example)[1]
        _require_close(mixed, exact, "the output moves by {}: see pointop.nn.full_precision", BF16_ROUNDING)
        _require_gradients(rig, loss, every=False)


def save_and_load(subject: Subject) -> None:
    rig, loaded = _ready(subject), subject.rig()
    example = _example(subject, rig)
    rig.train()(replace(example))  # whatever it notes in training must be saved too
    loaded.load_state_dict(load(save(weights_of(rig))))
    fault = "loaded into a new instance, it differs by {}: keep what is random or learned in parameters or buffers"
    _require_close(_output(loaded.to(subject.device).eval(), example), _output(rig.eval(), example), fault)


def repeatable(subject: Subject) -> None:
    rig = _ready(subject)
    example = _example(subject, rig)
    watched = [(tensor, tensor.clone()) for tensor in example.tensors()]
    if isinstance(rig.component, torch.nn.Module):
        rig.component.register_forward_pre_hook(
            lambda _, given: watched.extend((x, x.clone()) for x in given if isinstance(x, Tensor))
        )
    first = _output(rig, example)
    require(all(torch.equal(*pair) for pair in watched), "it changes its inputs in place, and others read them too")
    _require_close(_output(rig, example), first, "two evaluations differ by {}: use noise only if self.training", 1e-5)


class _ValueReads(TorchFunctionMode):
    """Refuses the calls that bring a tensor's values to Python, or make a size depend on them."""

    NAMES = "item tolist numpy cpu __bool__ __float__ __int__ __index__ nonzero unique masked_select argwhere".split()  # noqa: SIM905

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        keys = (args[1] if isinstance(args[1], tuple) else args[1:]) if name == "__getitem__" else ()
        masked = any(isinstance(key, Tensor) and key.dtype == torch.bool for key in keys)
        what = "indexes by a mask" if masked else f"calls {name}"
        require(name not in self.NAMES and not masked, f"it declares replayable, and {what}: a GPU cannot record that")
        return function(*args, **(kwargs or {}))


def replayable(subject: Subject) -> None:
    rig = _ready(subject).train()
    if not all(each.replayable for each in (rig.component, *rig.layers())):
        raise NotApplicable("it does not declare replayable")
    example = _example(subject, rig)
    rig(example)  # which derives from the cloud what a loader would
    with _ValueReads():
        rig(example)


def fits_one_case(subject: Subject) -> None:
    rig = subject.rig()
    example = rig.example(1, POINTS, seed=0)
    with torch.no_grad():
        rig.prepare(example)
    rig, example = rig.to(subject.device).train(), example.to(subject.device)
    optimizer, losses = torch.optim.Adam(rig.parameters(), lr=2e-3), []
    for _ in range(FIT_STEPS):
        loss = rig(example)[1]
        losses.append(loss.item())
        if losses[-1] < FIT_SHARE * min(losses[0], rig.loss_of_a_constant):
            return
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    raise Fault(f"in {FIT_STEPS} steps on one smooth case, the loss went from {losses[0]:.3g} to {losses[-1]:.3g}")


CHECKS: dict[str, Callable[[Subject], None]] = {
    "shapes": shapes,
    "tiny clouds": tiny_clouds,
    "batch equals cases": batch_equals_cases,
    "permutation": permutation,
    "gradients": gradients,
    "bf16": bf16,
    "save and load": save_and_load,
    "repeatable": repeatable,
    "replayable": replayable,
    "fits one case": fits_one_case,
}
