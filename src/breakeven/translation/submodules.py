"""The other libraries' submodules, from which scripts import the same public names."""

import sys
from types import ModuleType


def add_submodules(package_name: str, *names: str) -> None:
    """Give a package submodules that each have all of its public names."""
    package = sys.modules[package_name]
    for name in names:
        module = sys.modules[f"{package_name}.{name}"] = ModuleType(f"{package_name}.{name}")
        vars(module).update({public: getattr(package, public) for public in package.__all__})
        setattr(package, name, module)
