"""The client's exchange of models: publish, share, pull and recall."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from fedtrail.audit.references import find_parent
from fedtrail.errors import InputError
from fedtrail.exchange import publishing, pulling
from fedtrail.exchange.recalled import RecallCheck
from fedtrail.lineage.impact import impact_of
from fedtrail.member import peers
from fedtrail.member.home import HomeClient
from fedtrail.member.queries import Published
from fedtrail.member.recalling import Outcome, recall_releases
from fedtrail.protocol.reader import Reader
from fedtrail.protocol.recalls import Recalls

log = logging.getLogger(__name__)


class Releases(HomeClient):
    """Releases. With `allow_recalled`, a call takes a recalled model that it would refuse."""

    def publish(
        self,
        path: str | os.PathLike[str],
        name: str,
        *,
        version: str | None = None,
        parents: Sequence[str | Path] = (),
        card: str = "",
        to: Sequence[str] = (),
        public: bool = False,
        allow_recalled: bool = False,
    ) -> Published:
        """Publish a model under a name and a version, which can never be overwritten.

        Args:
            path: A file, a folder, or `task:N` for that task's model.
            name: It stays with its first publisher.
            version: By default, the next number.
            parents: The releases or tasks that it came from.
            card: The model card's text. It is public, like the name.
            to: The members who can read it; by default, all of today's.
            public: Store it unsealed, for anyone.

        Raises:
            InputError: The path holds a key or nothing, or the name is not usable.
            FedtrailError: The name is another's, the version exists, or the model is recalled.
        """
        if public and to:
            raise InputError("Give either --public or --to, not both.")
        is_task = isinstance(path, str) and path.startswith("task:")
        if not is_task and not Path(path).exists():
            raise InputError(f"There is no {path}. Give a file, a folder, or task:N.")
        with peers.in_swarm(self.home) as actor:
            listing = publishing.Listing(
                name=name,
                version=version,
                parents=[find_parent(actor.reader, parent) for parent in parents],
                card=card,
                public=public,
                readers=list(map(actor.ledger.members.find, to)) or None,
                allow_recalled=allow_recalled,
            )
            if is_task:
                release = publishing.publish_model(actor, find_parent(actor.reader, path), listing)
            else:
                release = publishing.publish_path(actor, Path(path), listing)
        return Published.of(release, Recalls(actor.ledger))

    def share(
        self, ref: str, to: Sequence[str], *, allow_recalled: bool = False
    ) -> tuple[str, list[str]]:
        """Let more members read a release of this member's. Returns its ref and their names."""
        with peers.in_swarm(self.home) as actor:
            release = actor.ledger.releases.find(ref)
            readers = list(map(actor.ledger.members.find, to))
            publishing.share(actor, release, readers, allow_recalled=allow_recalled)
        return release.ref, [member.name for member in readers]

    def pull(
        self, ref: str, *, signed_by: str, out: str | os.PathLike[str], allow_recalled: bool = False
    ) -> Path:
        """Fetch a release, and write it only if its signer and every byte are right.

        Args:
            ref: NAME@VERSION, or NAME for the newest.
            signed_by: The address of the publisher that you trust.
            out: The new file or folder.

        Raises:
            FedtrailError: It is another's, recalled, altered, not served, or not shared with you.
        """
        ledger, out = self.home.ledger(), Path(out)
        release = ledger.releases.find(ref)
        recalls = RecallCheck(ledger, self.home.member_id(ledger), allow=allow_recalled)
        pulling.require_pullable(ledger, release, signed_by, out, recalls)  # Before any password.
        with self.home.node().client() as kubo:
            peers.connect(self.home, ledger)
            keys = [] if release.public else self.home.keys()
            reader = Reader(ledger, keys, lambda record: kubo.stream(record.cid, record.size))
            pulling.pull(reader, release, signed_by, out, recalls)
        log.info("Wrote %s, which is recalled." if recalls.warned else "Verified %s.", release.ref)
        return out

    def recall(
        self,
        ref: str | None = None,
        *,
        reason: str,
        reached_by: str | None = None,
        only_this: bool = False,
    ) -> Outcome:
        """Stop a release, its copies and its descendants, as its publisher or the operator.

        Args:
            ref: The release. Or else give `reached_by`.
            reason: Shown to whoever is refused the model.
            reached_by: A member or a model: recall every release that `impact` lists for it.
            only_this: Stop no copy and no descendant.
        """
        if (ref is None) == (reached_by is None):
            raise InputError("Give either a release or --reached-by.")
        if only_this and reached_by:
            raise InputError("--only-this is for one release. Leave it out, or name the release.")
        with self.home.actor() as actor:
            ledger = actor.ledger
            if reached_by is None:
                impact, releases = None, [ledger.releases.find(ref or "")]
            else:
                impact = impact_of(ledger, reached_by)
                releases = [release for release in impact.releases if not release.recall]
            done = recall_releases(self.home, actor, releases, reason, impact, only_this=only_this)
        if ref and "@" not in ref and done.recalled:
            recalls = Recalls(ledger, actor.member.id)
            if left := [r.ref for r in ledger.releases.versions(ref) if not recalls.of(r.record)]:
                log.info(
                    "That was its newest version. Still to be pulled: %s.", ", ".join(left[-10:])
                )
        return done
