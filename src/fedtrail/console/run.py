"""A run's report: the explorer's page, with the sections that draw its owner's tracks."""

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from fedtrail.audit.verifier.findings import Audit
from fedtrail.console.explorer import audit_page
from fedtrail.support.files import write_file


def write_run_report(
    path: Path, audit: Audit, sections: Sequence[Markup], *, lead: str = ""
) -> None:
    """Write the report of the audited task. `sections` draw the owner's tracks."""
    task = audit.scope.tasks[-1] if audit.scope.tasks else None
    job = task.terms.policy.job if task else ""
    title = f"Federated {job}" if job else "Federated run"
    text = audit_page(title, audit, lead=lead, private=sections)
    write_file(path, text.encode(errors="replace"))
