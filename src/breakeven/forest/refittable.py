"""The trees of `estimators_`: scikit-learn's classes, whose `fit` makes the forest's draws."""

from functools import cache
from typing import Any, NamedTuple, Self

from breakeven.base.export import shared_parameters


class TreeOrigin(NamedTuple):
    """What fixes a tree's random draws, and the `random_state` that stands for it."""

    forest_class: type[Any]
    seed: int
    number: int
    random_state: int


class RefittableTree:
    """As in scikit-learn, a clone that is fitted on the tree's sample gives the same tree."""

    _origin: TreeOrigin
    random_state: Any
    splitter: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree again. With another `random_state` or `splitter`, scikit-learn does."""
        cls, seed, number, random_state = self._origin
        if self.random_state != random_state or (self.splitter == "random") != cls._random_splits:
            return super().fit(X, y, sample_weight, check_input)  # type: ignore[misc]
        fixed = {"n_estimators": number + 1, "bootstrap": False, "categorical_features": None}
        forest = cls(**shared_parameters(self, cls) | fixed)
        forest._first_tree = seed, number
        forest.fit(X, y, sample_weight)
        vars(self).pop("feature_names_in_", None)
        fitted = {name: value for name, value in vars(forest[0]).items() if name.endswith("_")}
        labels = {"classes_", "feature_names_in_"} & vars(forest).keys()
        vars(self).update(fitted | {name: vars(forest)[name] for name in labels})
        return self

    def __sklearn_clone__(self) -> Self:
        other = super().__sklearn_clone__()  # type: ignore[misc]
        other._origin = self._origin
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds scikit-learn's own class, so that it opens without breakeven."""
        tree_class = type(self).__bases__[-1]
        return tree_class, (), _with_class(self, tree_class).__getstate__()


def refittable(tree: Any, origin: TreeOrigin) -> Any:
    other = _with_class(tree, _subclass(tree.__class__))
    other._origin = origin
    return other


@cache
def _subclass(tree_class: type[Any]) -> type[Any]:
    return type(tree_class.__name__, (RefittableTree, tree_class), {"__module__": __name__})


def _with_class(tree: Any, cls: type[Any]) -> Any:
    other = cls()
    vars(other).update(vars(tree))
    vars(other).pop("_origin", None)
    return other
