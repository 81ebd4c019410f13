"""Everything that reads a ledger, for tests of what a dishonest member can put on it."""

from contextlib import suppress

from fedtrail.audit.evidence import Evidence, unread
from fedtrail.console.explorer import audit_page
from fedtrail.errors import FedtrailError
from fedtrail.lineage.ancestors import lineage_of
from fedtrail.lineage.exports.bom import bill_of_materials
from fedtrail.lineage.exports.materials import materials_of
from fedtrail.lineage.exports.provenance import statement
from fedtrail.lineage.impact import impact_of
from fedtrail.lineage.mermaid import flowchart
from fedtrail.lineage.text import impact_lines, lineage_tree
from fedtrail.member.agreement import agreement_lines
from fedtrail.member.status import status, status_lines
from fedtrail.roles.positions import positions_of


def read_everything(ledger):
    """Raises if any reader crashes. A refusal with a message is no crash."""
    for task in ledger.tasks.values():
        status_lines(status(task, task.opening.time))
        for member in task.terms.positions:
            agreement_lines(ledger, task, positions_of(task, member))
    for member in ledger.members.by_id:
        list(impact_lines(impact_of(ledger, f"member:{member}")))
    subjects = [task.opening for task in ledger.tasks.values()]
    for subject in subjects + [release.record for release in ledger.releases.by_index.values()]:
        audit = Evidence(ledger, unread, [subject]).audit(ledger.checkpoint, [])
        audit_page("Audit", audit, lead="")
        if audit.model:
            lineage = lineage_of(audit, audit.model)
            lineage.as_json(), lineage_tree(lineage), flowchart(lineage)
            with suppress(FedtrailError):
                materials = materials_of(lineage)
                statement(lineage, materials), bill_of_materials(lineage, materials)
