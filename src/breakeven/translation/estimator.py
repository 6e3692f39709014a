"""The base class of both libraries' scikit-learn estimators."""

import inspect
from typing import Any, ClassVar, Self

from sklearn.utils import Tags

from breakeven.base.state import VersionedState


class KeywordEstimator(VersionedState):
    """An estimator whose constructor takes further parameters as `**kwargs`."""

    # `train` checks the parameters, so scikit-learn has none to check.
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    _other_params: dict[str, Any]  # the constructor's `**kwargs`
    _predicts_lazily = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self._named_params() | self._other_params

    def set_params(self, **params: Any) -> Self:
        named = {name: params.pop(name) for name in self._named_params() if name in params}
        self._other_params = self._other_params | params
        self.__dict__.update(named)
        return self

    def __getattr__(self, name: str) -> Any:
        """Both libraries also show keyword parameters as attributes."""
        if name in (others := vars(self).get("_other_params", ())):
            return others[name]
        return object.__getattribute__(self, name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def _named_params(self) -> dict[str, Any]:
        """The named parameters of every constructor, since a subclass may pass `**kwargs` up."""
        constructors = (vars(cls).get("__init__") for cls in type(self).__mro__[:-1])
        names = {
            name
            for constructor in filter(None, constructors)
            for name, parameter in list(inspect.signature(constructor).parameters.items())[1:]
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        }
        return {name: getattr(self, name) for name in sorted(names)}
