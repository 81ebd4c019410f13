"""Reading a deployment as an outsider would: with web3, and what `fedtrail abi` prints."""

from types import SimpleNamespace

from web3 import HTTPProvider, Web3


def contracts_at(url, abi):
    """The contracts, by name. Their views give named fields."""
    web3 = Web3(HTTPProvider(url))
    return SimpleNamespace(
        **{name: web3.eth.contract(**given, decode_tuples=True) for name, given in abi.items()}
    )
