"""The public packages export every type that they use, and document every parameter."""

import inspect
import re
import sys
import tomllib
from enum import Enum
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
SETTINGS = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]
PACKAGES = [name for name in SETTINGS["rskg"]["public-packages"] if (REPOSITORY / name).is_dir()]


def exports(package):
    module = import_module(f"rskg.{package}")
    return {name: getattr(module, name) for name in module.__all__}


def callables(package):
    return {name: item for name, item in exports(package).items() if inspect.isfunction(item) or inspect.isclass(item)}


def methods(item):
    """The public methods and properties of a class, as functions."""
    for name, member in inspect.getmembers_static(item) if inspect.isclass(item) else []:
        if isinstance(member, property):
            member = member.fget
        elif isinstance(member, cached_property):
            member = member.func
        function = inspect.unwrap(member)
        is_own = inspect.isfunction(function) and function.__module__.startswith("rskg.")
        if is_own and not name.startswith("_") and "@private" not in (function.__doc__ or ""):
            yield function


def signature(item):
    try:
        return inspect.signature(item)
    except ValueError:  # an exception with the built-in constructor
        return inspect.Signature()


@cache
def own_class_names():
    paths = (
        path
        for folder in SETTINGS["setuptools"]["package-dir"].values()
        for path in (REPOSITORY / folder).rglob("*.py")
    )
    return {name for path in paths for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.M)}


def own_types(annotation, item):
    """The names of the rskg classes in one of the item's annotations, which may be text or use an alias."""
    scope = vars(sys.modules[item.__module__])
    names = set()
    for word in re.findall(r"[\w.]+", annotation if isinstance(annotation, str) else repr(annotation)):
        if word in scope or "." in word:
            names.update(re.findall(r"\brskg\.[\w.]*\.(\w+)", repr(scope.get(word, word))))
        else:  # imported only for type checking
            names.add(word)
    return names & own_class_names()


def parameter_types(item):
    private = re.findall(r"#: @private.*\n +(\w+):", inspect.getsource(item))
    parameters = (parameter for name, parameter in signature(item).parameters.items() if name not in private)
    return {name for parameter in parameters for name in own_types(parameter.annotation, item)}


def return_types(item):
    return own_types(signature(item).return_annotation, item)


@cache
def returned_types():
    """The classes that users get from a function or from another class, and the classes in their fields."""
    items = {name: item for package in PACKAGES for name, item in callables(package).items()}
    names = set()
    for name, item in items.items():
        for function in [item, *methods(item)]:
            names |= return_types(function) - {name}
    pending = list(names)
    while pending:
        if item := items.get(pending.pop()):
            pending += parameter_types(item) - names
            names |= parameter_types(item)
    return names


def is_called_by_users(name, item):
    if not inspect.isclass(item):
        return True
    is_abstract = inspect.isabstract(item) or getattr(item, "_is_protocol", False)
    return not (is_abstract or issubclass(item, Exception | Enum) or name in returned_types())


def called_by_users(package):
    return {name: item for name, item in callables(package).items() if is_called_by_users(name, item)}


def documented_parameters(item):
    section = (inspect.getdoc(item) or "").partition("Args:\n")[2].partition("\n\n")[0]
    names = re.findall(r"\w+", " ".join(re.findall(r"^    ([\w*][\w*, ]*):", section, re.M)))
    for cls in getattr(item, "__mro__", []):
        if cls.__module__.startswith("rskg."):
            names += re.findall(r"#: .*\n +(\w+):", inspect.getsource(cls))
    return set(names)


@pytest.mark.parametrize("package", PACKAGES)
def test_everything_has_a_docstring(package):
    # A dataclass without one gets its signature.
    docstrings = {name: item.__doc__ or f"{name}(" for name, item in callables(package).items()}
    assert [name for name, text in docstrings.items() if text.startswith(f"{name}(")] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_every_parameter_is_documented(package):
    missing = {
        name: signature(item).parameters.keys() - documented_parameters(item)
        for name, item in called_by_users(package).items()
    }
    assert {name: parameters for name, parameters in missing.items() if parameters} == {}


@pytest.mark.parametrize("package", PACKAGES)
def test_every_docstring_has_an_example(package):
    items = called_by_users(package)
    assert [name for name, item in items.items() if not re.search(r"Example:\s+>>> ", item.__doc__ or "")] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_every_type_in_a_signature_is_exported(package):
    exported = {name for other in PACKAGES for name in exports(other)}
    missing = {
        function.__qualname__: (parameter_types(function) | return_types(function)) - exported
        for item in callables(package).values()
        for function in [item, *methods(item)]
    }
    assert {name: types for name, types in missing.items() if types} == {}
