"""The rules that the contracts enforce, under the names of their Solidity errors."""

from fedtrail.errors import FedtrailError

ROLE_NAMES = {1: "participant", 2: "area-server", 4: "global-server", 8: "issuer", 16: "auditor"}

MESSAGES = {
    "already_joined": "member {0} has already joined task {1}",
    "already_recalled": "this recall has been made before",
    "already_submitted": "member {0} submitted what the record already holds; one is allowed",
    "bad_signature": "the signature is not by the author's key {0}",
    "high_s": "the signature has a high s value; only the low form is accepted",
    "key_taken": "the key {0} has been used before; make a new one",
    "lacks_quorum": "it has {0} of the {1} votes that it needs",
    "lacks_role": "member {0} was not admitted as {1}",
    "late": "it came at {0}, after the deadline of {1} (Unix time)",
    "malformed": "the statement does not have the layout of its kind",
    "name_taken": "another member has this name; choose a new one",
    "not_approver": "member {0} is not an approver of this stage",
    "not_installed": "the deployment's contracts are not all there",
    "not_invited": "the invitation {0} is unknown, used or cancelled",
    "not_joined": "member {0} has not joined task {1} in this role",
    "not_member": "the author or subject ({0}) is not a member; the operator must admit it",
    "only_deployment": "{0} is not one of the deployment's contracts",
    "operator_stays": "the operator and the stewards cannot be revoked; replace them first",
    "revoked": "member {0} is revoked",
    "stale_keys": "it was made for key epoch {0}, and the members' keys are at epoch {1}",
    "stale_revision": "it was made for revision {0}, and the record is at revision {1}",
    "task_ended": "task {0} has ended",
    "too_early": "it came at {0}, while others had until {1} (Unix time)",
    "unknown_model": "{0} is no first model, signed-off result or release",
    "unknown_release": "no release was published by the statement {0}",
    "verdict_count": "it gives {0} verdicts for {1} inputs",
    "version_taken": "this version exists and can never be overwritten; publish a new one",
    "wrong_area": "area {0} is not the author's",
    "wrong_author": "member {0} signed what only member {1} may",
    "wrong_base": "it builds on the model {0}, and the round's base is {1}",
    "wrong_deployment": "it was signed for the deployment {0}…, and this is {1}…",
    "wrong_model": "it names the model {0} where {1} is due",
    "wrong_phase": "the task is not at this step",
    "wrong_round": "it is for round {0}, and the task is in round {1}",
    "wrong_succession": "it is not the next true step in continuing the earlier deployment",
    "wrong_task": "there is no task {0}; the next one to open is {1}",
    "wrong_terms": "it agrees to the terms {0}, and the task's are {1}",
}


class Violation(FedtrailError):
    """A statement breaks a rule. `values` are the values at fault."""

    def __init__(self, rule: str, *values: object) -> None:
        self.rule, self.values = rule, values
        shown = [value.hex()[:16] if isinstance(value, bytes) else value for value in values]
        if rule == "lacks_role":
            shown[1] = ROLE_NAMES[int(str(values[1]))]
        super().__init__(MESSAGES[rule].format(*shown))


def require(condition: object, rule: str, *values: object) -> None:
    """Raise the rule's violation unless the condition holds."""
    if not condition:
        raise Violation(rule, *values)
