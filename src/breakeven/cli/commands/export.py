"""The `breakeven export` command."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Option

from breakeven.auto.model import TableModel
from breakeven.cli import options
from breakeven.cli.output import atomic_output, check_destination
from breakeven.cli.terminal import escape
from breakeven.storage.files import load


class Form(NamedTuple):
    """A file format, the methods that can give it, and the conversion of their result to bytes."""

    name: str
    methods: dict[str, tuple[Any, ...]]  # with their arguments
    to_bytes: Callable[[Any], bytes]


_FORMS = {
    ".onnx": Form("ONNX", {"to_onnx": ()}, lambda model: model.SerializeToString()),
    ".txt": Form("LightGBM", {"to_lightgbm": (), "model_to_string": ()}, str.encode),
    ".json": Form("XGBoost", {"save_raw": ("json",)}, bytes),
    ".ubj": Form("XGBoost", {"save_raw": ("ubj",)}, bytes),
    ".treelite": Form("Treelite", {"to_treelite": ()}, lambda model: model.serialize_bytes()),
    ".libsvm": Form("LIBSVM", {"to_libsvm": ()}, str.encode),
    ".pkl": Form("scikit-learn", {"to_sklearn": ()}, pickle.dumps),
}


def export(
    model: options.ModelFile,
    *,
    output: Annotated[Path, Option("-o", "--output", help="Write to this file.")],
) -> None:
    """Write a saved model in another library's format.

    The name's ending chooses it: .onnx, .txt for LightGBM, .json or .ubj for XGBoost, .treelite,
    .libsvm, or .pkl for scikit-learn.

    \b
    Example:
      breakeven export loans.be -o loans.onnx
    """
    check_destination(output, tuple(_FORMS), model)
    fitted, form = load(model), _FORMS[output.suffix.lower()]
    fitted = getattr(fitted, "best_estimator_", fitted)
    if form.name != "ONNX":
        fitted = _inner_model(fitted)
    if (method := next((name for name in form.methods if hasattr(fitted, name)), None)) is None:
        others = [key for key, own in _FORMS.items() if own.methods.keys() & dir(fitted)]
        advice = f"It can be {', '.join(others)}." if others else "Export its steps in Python."
        raise ValueError(f"A {type(fitted).__name__} has no {form.name} form. {advice}")
    content = form.to_bytes(getattr(fitted, method)(*form.methods[method]))
    with atomic_output(output) as draft:
        draft.write_bytes(content)
    print(escape(f"Wrote {output}, for {form.name}."))


def _inner_model(model: Any) -> Any:
    """The estimator or the Booster that a wrapper holds."""
    if isinstance(model, TableModel):
        return model._named_estimator()
    return (
        model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)
    )
