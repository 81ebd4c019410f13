"""Finding the rules that a task's terms name.

Version 2 of the rule `median` is `RULE` in this package's `median_v2.py`. Failing that, it is what
an installed package offers as `median_v2` in the entry-point group `fedtrail.rules`.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from fedtrail.errors import InputError
from fedtrail.fl import rules
from fedtrail.fl.rules.stages import FusionRule, MedoidsRule, Rule, ScreeningRule
from fedtrail.protocol.terms import RULES
from fedtrail.support import plugins


class UnknownRules(InputError):
    """The terms name a rule that is not installed, or not one rule for each stage."""


@dataclass(frozen=True)
class Rules:
    """One task's rule for each stage."""

    screening: ScreeningRule
    fusion: FusionRule
    medoids: MedoidsRule


def rules_of(named: Mapping[str, int]) -> Rules:
    """The rules with these names and versions.

    Raises:
        UnknownRules: One is not installed, or a stage has none or two.
    """
    found = {type(rule): rule for rule in map(_find, named, named.values())}
    screening, fusion, medoids = map(found.get, (ScreeningRule, FusionRule, MedoidsRule))
    match screening, fusion, medoids:
        case ScreeningRule(), FusionRule(), MedoidsRule() if len(named) == len(found):
            return Rules(screening, fusion, medoids)
    raise UnknownRules(f"the rules {named} are not one each for screening, fusion and medoids")


def with_defaults(chosen: Mapping[str, int]) -> dict[str, int]:
    """The chosen rules, and the default one for each stage that they leave open."""
    stages = {type(rule) for rule in map(_find, chosen, chosen.values())}
    return {n: v for n, v in RULES.items() if type(_find(n, v)) not in stages} | dict(chosen)


def _find(name: str, version: int) -> Rule:
    key = f"{name}_v{version}"
    if key in _built_in():
        rule = import_module(f"{rules.__name__}.{key}").RULE
    else:
        rule = plugins.load("fedtrail.rules", key)
    if not isinstance(rule, Rule):
        raise UnknownRules(f"version {version} of the rule {name!r} is not installed")
    return rule


@cache
def _built_in() -> frozenset[str]:
    return frozenset(module.name for module in pkgutil.iter_modules(rules.__path__))
