"""Everything that reads a ledger, for tests of what a dishonest member can put on it."""

from contextlib import suppress

from fedtrail.audit.evidence import Evidence, unread
from fedtrail.audit.exports.bom import bill_of_materials
from fedtrail.audit.exports.materials import materials_of
from fedtrail.audit.exports.provenance import statement
from fedtrail.audit.tracing.impact import impact_of
from fedtrail.audit.tracing.lineage import lineage_of
from fedtrail.audit.tracing.mermaid import flowchart
from fedtrail.audit.tracing.text import impact_lines, lineage_tree
from fedtrail.consortium.status import status, status_lines, terms_lines
from fedtrail.errors import FedtrailError
from fedtrail.report.explorer import audit_page


def read_everything(ledger):
    """Raises if any reader crashes. A refusal with a message is no crash."""
    for task in ledger.tasks.values():
        status_lines(status(task, task.opening.time))
        terms_lines(task)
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
