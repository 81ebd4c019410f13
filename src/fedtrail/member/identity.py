"""The client's own key, which needs no chain."""

import logging
from pathlib import Path

from fedtrail.member.home import HomeClient, ask_password
from fedtrail.member.keystore import load_key, read_hex_key
from fedtrail.protocol.eip712 import address_text
from fedtrail.protocol.keys import Key

log = logging.getLogger(__name__)


class Identity(HomeClient):
    """This home's key."""

    def new_key(self, file: Path | None = None) -> str:
        """Make this home's key, or take it from a keystore or a hex `file`. Returns its address."""
        self.home.require_no_key()
        if file is None:
            log.info("Wrote %s. Back it up.", self.home.add_key(key := Key.generate(), first=True))
        else:
            key = read_hex_key(file) or load_key(file, lambda: ask_password(f"Password for {file}"))
            log.info("Wrote %s.", self.home.add_key(key, first=True))
        return address_text(key.public.address)

    def address(self) -> str:
        """This home's address."""
        return address_text(self.home.address() or self.home.keys()[0].public.address)
