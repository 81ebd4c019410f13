"""Laying a track along a longer one, its host: where it lies there, and how well it fits."""

from dataclasses import dataclass

import numpy as np

from fedtrail.clustering.arrays import Complexes, Floats, Integers, blocks
from fedtrail.clustering.paths import WAYPOINTS, Paths

# Where a search may begin: the start and the end of a part of a host, as shares of its length.
_PARTS = np.array(
    [
        (start, start + share)
        for share, count in ((1, 1), (0.8, 3), (0.6, 4), (0.4, 5), (0.25, 6))
        for start in np.linspace(0, 1 - share, count)
    ]
)
_HOSTS, _REFERENCES = 24, 1000  # Beyond this many tracks, hosts are sought among a sample.
_PROBES = np.arange(0, WAYPOINTS, 3)  # the waypoints by which hosts are picked
_ALONG = 0.002  # the weight of a squared gap along the track, while hosts are picked
# Waypoints cut corners, each track's in their own way. So among hosts that are within about this
# share of a track's length, chance decides. Otherwise a fragment would pick only its like.
_TIE = 0.04
_SLIDES, _SLIDE = 2, 0.15  # A waypoint slides along its host this often, and at most this far.
_OVERHANG = 0.15  # of its length, by which a host is drawn out at each end


@dataclass(frozen=True, eq=False)
class Alignment:
    """A row a track, and a column for each of its hosts."""

    hosts: Integers
    misfit: Floats  # metres: the RMS gap to the host, at the waypoints that were seen
    start: Floats  # where the track starts on the host, as a share of the host's length
    end: Floats


def find_hosts(paths: Paths) -> Alignment:
    """The other tracks that each track follows most closely, however much further they go."""
    places = paths.places - np.median(paths.waypoints, axis=(0, 1)) @ [1, 1j]
    references = np.random.default_rng(0).permutation(len(paths))[:_REFERENCES]
    lots = np.linspace(0, 1, len(references))
    wanted = min(_HOSTS, len(references) - 1)
    probes = np.linspace(_PARTS[:, 0], _PARTS[:, 1], len(_PROBES), axis=1)[:, None]
    terms = square_terms(_along(places, references[:, None], probes)[0])
    terms = np.ascontiguousarray(terms.reshape(len(_PARTS) * len(references), -1).T)
    own, ahead = places[:, _PROBES], headings(places)[:, _PROBES]
    forms = square_form(own, 1j * ahead) + _ALONG * square_form(own, ahead)
    forms = (forms * paths.seen[:, _PROBES, None]).reshape(len(paths), -1)
    hosts, parts = np.zeros((2, len(paths), wanted), np.int64)
    for block in blocks(len(paths), terms.shape[1], 1 << 20):
        table = (forms[block] @ terms).reshape(-1, len(_PARTS), len(references))
        least = table.min(axis=1) + len(_PROBES) * (_TIE * paths.length[block, None]) ** 2 * lots
        least[np.arange(len(paths))[block, None] == references] = np.inf
        best = np.argpartition(least, wanted, axis=1)[:, :wanted]
        hosts[block] = references[best]
        parts[block] = table[np.arange(len(best))[:, None], :, best].argmin(axis=2)
    return _align(paths, paths, hosts, _PARTS[parts])


def misfit(paths: Paths, hosts: Paths) -> Floats:
    """The RMS gap in metres between each path and the part of its own host that it fits best."""
    own = np.repeat(np.arange(len(paths))[:, None], len(_PARTS), axis=1)
    parts = np.broadcast_to(_PARTS, (*own.shape, 2))
    least: Floats = _align(paths, hosts, own, parts).misfit.min(axis=1)
    return least


def headings(places: Complexes) -> Complexes:
    """The direction of travel at each waypoint, of length 1; 0 where a track stands still."""
    steps = np.gradient(places, axis=1)
    units: Complexes = steps / (np.abs(steps) + 1e-12)
    return units


def square_form(places: Complexes, axes: Complexes) -> Floats:
    """Rows such that `form @ square_terms(p)` is the square of (p - place) · axis.

    One matrix product then gives all such squares between two sets of points.
    """
    a, b = axes.real, axes.imag
    c = -(a * places.real + b * places.imag)
    return np.stack([a * a, b * b, 2 * a * b, 2 * a * c, 2 * b * c, c * c], axis=-1)


def square_terms(places: Complexes) -> Floats:
    """The other side of `square_form`."""
    x, y = places.real, places.imag
    return np.stack([x * x, y * y, x * y, x, y, np.ones_like(x)], axis=-1)


def _align(paths: Paths, others: Paths, hosts: Integers, parts: Floats) -> Alignment:
    """Spread each track over a part of each host, then slide its waypoints to the nearest place."""
    ours, theirs = paths.places[:, None], others.places
    gaps, starts, ends = np.zeros((3, *hosts.shape))
    for block in blocks(len(paths), hosts.shape[1] * WAYPOINTS, 1 << 15):
        rows, seen = hosts[block, :, None], paths.seen[block, None]
        shares = np.linspace(parts[block, :, 0], parts[block, :, 1], WAYPOINTS, axis=2)
        for _ in range(_SLIDES):
            there, way = _along(theirs, rows, shares)
            shares += ((ours[block] - there) / (way + 1e-12)).real.clip(-_SLIDE, _SLIDE)
            # The waypoints must keep their order, so a track against the host's direction misfits.
            rising = np.maximum.accumulate(shares, axis=2)
            rising += np.minimum.accumulate(shares[..., ::-1], axis=2)[..., ::-1]
            shares = (rising / 2).clip(-_OVERHANG, 1 + _OVERHANG)
        squares = np.abs(ours[block] - _along(theirs, rows, shares)[0]) ** 2
        gaps[block] = np.sqrt((squares * seen).sum(axis=2) / seen.sum(axis=2))
        starts[block], ends[block] = shares[..., 0], shares[..., -1]
    return Alignment(hosts, gaps, starts, ends)


def _along(places: Complexes, rows: Integers, shares: Floats) -> tuple[Complexes, Complexes]:
    """The place at each share of a row's length, and how fast it moves as the share grows."""
    position = shares * (WAYPOINTS - 1)
    before = position.astype(np.int64).clip(0, WAYPOINTS - 2)
    index = rows * WAYPOINTS + before
    start = places.take(index)
    step = places.take(index + 1) - start
    return start + (position - before) * step, step * (WAYPOINTS - 1)
