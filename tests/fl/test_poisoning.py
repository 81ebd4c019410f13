from fedtrail.protocol.terms import Policy
from tests.harness.poisoning import trial


def test_bound_saves_a_model_that_a_thousandfold_step_would_ruin(anvil, kubo_node):
    def run(policy, bad):
        return trial(anvil.url, kubo_node, policy, "step × 1,000", bad, rounds=5)

    honest, _ = run(Policy(), set())
    for bad in ({0}, {3, 4, 5}):
        score, rejected = run(Policy(), bad)
        assert (score > honest - 2, rejected) == (True, 0)
    assert run(Policy(bound=None), {0})[0] < honest - 20
