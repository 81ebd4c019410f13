"""Telling when two members' names look the same."""

import unicodedata
from functools import cache


def appearance(name: str) -> str:
    """What a name looks like: two names that a reader could not tell apart give the same text.

    It follows the skeleton of Unicode's UTS #39, but of ASCII it merges only I and l.
    """
    if not name.isascii():
        import regex  # Like the table of look-alikes, it is slow to load and rarely needed.

        name = regex.sub(r"[\p{Default_Ignorable_Code_Point}\u2800]", "", name)
        name = "".join(map(_prototype, unicodedata.normalize("NFKD", name)))
    visible = "".join(c for c in name if c.isprintable() or c.isspace())
    return " ".join(visible.split()).replace("I", "l")


def is_plain(name: str) -> bool:
    """Whether all of a name can be seen: it has no invisible character and no stray space."""
    visible = all(appearance(character) for character in name.replace(" ", ""))
    return visible and name.isprintable() and name == " ".join(name.split())


def spelled(name: str) -> str:
    """A name as it is shown beside a look-alike: quoted and escaped, unless it is plain ASCII."""
    return name if name.isascii() and is_plain(name) else ascii(name)


@cache
def _prototype(character: str) -> str:
    if character.isascii():
        return character
    from confusable_homoglyphs.confusables import confusables_data

    # The table links each character to its prototype, and a prototype to all its look-alikes.
    group = [character, *(entry["c"] for entry in confusables_data.get(character, ()))]
    if len(group) == 2:
        group += [entry["c"] for entry in confusables_data.get(group[1], ())]
    return min(group, key=lambda c: (not c.isascii(), not c.isalpha(), c))
