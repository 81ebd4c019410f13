from fedtrail.chain import sender
from fedtrail.protocol.members import Role


def test_our_own_transactions_do_not_drive_the_gas_price_up(consortium, monkeypatch):
    monkeypatch.setattr(sender, "_PRICE_SECONDS", 0)
    before = consortium.chain.rpc.number("eth_gasPrice")
    for number in range(40):
        consortium.admit(f"member {number}", Role.PARTICIPANT)
    assert consortium.chain.rpc.number("eth_gasPrice") <= before
