"""A task's terms as its issuer writes them, in TOML."""

import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from fedtrail.errors import InputError
from fedtrail.fl.rules.registry import UnknownRules, rules_of, with_defaults
from fedtrail.jobs.installed import installed_job
from fedtrail.protocol.members import Members
from fedtrail.protocol.terms import Area, Deadlines, Policy, Terms, score_units, weighting
from fedtrail.support.files import read_small

_Member = str | int
_DERIVED = ("format", "area_names", "auditors", "parents", "same_as_parent", "has_target")


class _Area(msgspec.Struct, forbid_unknown_fields=True):
    server: _Member
    participants: list[_Member]


class _Frame(msgspec.Struct, kw_only=True):
    global_server: _Member
    areas: dict[str, _Area]
    auditors: list[_Member]
    target: str | None = None
    rounds: int = 10
    theta: float | None = None
    deadlines: dict[str, int] = {}


def read_terms(path: Path, members: Members) -> Terms:
    """The terms in a file, with members given by name, address or id."""
    try:
        if "\ufffd" in (text := read_small(path)):
            raise ValueError("TOML is UTF-8, and this is not. Save it as UTF-8")
        given = tomllib.loads(text)
        open_ = [name for name in Policy.__struct_fields__ if name not in _DERIVED]
        _require_known(given, known := [*_Frame.__struct_fields__, *open_])
        _require_no_strays(given, known)
        if "auditors" not in given:
            raise ValueError(
                "it names no auditors, and without one the task can never be audited. Above the "
                'first [table], write auditors = ["NAME"] or, to go without, auditors = []'
            )
        frame = msgspec.convert(given, _Frame)
        _require_known(frame.deadlines, list(asdict(Deadlines())))
        if frame.target is not None:
            _require_known([frame.target], list(frame.areas))
        if frame.theta is not None and score_units(frame.theta) is None:
            raise ValueError("theta must be a finite number")
        names = sorted(frame.areas, key=lambda name: name != frame.target)
        fields = {name: given[name] for name in open_ if name in given}
        fields |= {"area_names": names, "auditors": [members.find(m).id for m in frame.auditors]}
        if plugin := installed_job(str(fields.get("job"))):
            fields = {**plugin.terms, **fields}
        fields |= weighting(
            frame.target is not None, fields.get("delta"), fields.get("across_areas")
        )
        if fields.get("bound") is False:  # TOML has no null.
            fields["bound"] = None
        policy = msgspec.convert(fields, Policy)
        try:
            policy = msgspec.structs.replace(policy, rules=with_defaults(policy.rules))
            rules_of(policy.rules)
        except UnknownRules as error:
            raise ValueError(error) from None
        if msgspec.json.decode(msgspec.json.encode(policy.settings)) != policy.settings:
            raise ValueError("settings hold only text, booleans and finite numbers; quote a date")
    except InputError:
        raise
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f"{path} does not hold usable terms: {str(error).replace('$.', '')}."
        ) from None
    terms = Terms(
        global_server=members.find(frame.global_server).id,
        areas=tuple(
            Area(members.find(area.server).id, tuple(members.find(m).id for m in area.participants))
            for area in (frame.areas[name] for name in names)
        ),
        rounds=frame.rounds,
        theta=None if frame.theta is None else score_units(frame.theta),
        deadlines=Deadlines(**frame.deadlines),
        policy=policy,
    )
    terms.require_usable()
    return terms


def _require_no_strays(given: dict[str, Any], known: Sequence[str]) -> None:
    """TOML puts a line into the table above it, and [settings] would take any key in silence."""
    if isinstance(settings := given.get("settings"), dict):
        for name in settings:
            if name in known and name not in given:
                raise ValueError(
                    f"{name!r} stands among the settings, where it is not one of the terms. Move "
                    "it above the first [table] or, if the code reads it, give it in both places"
                )


def _require_known(names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{name!r} is not one of {', '.join(known)}")
