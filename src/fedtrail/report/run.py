"""A run's report."""

from collections.abc import Sequence
from pathlib import Path

from markupsafe import Markup

from fedtrail.audit.findings import Audit
from fedtrail.report.charts import line_chart
from fedtrail.report.page import figures, section, write_page


def write_run_report(
    path: Path, audit: Audit, sections: Sequence[Markup], *, lead: str = ""
) -> None:
    """Write the report of the audited task. `sections` draw the owner's tracks."""
    rounds = [r for r in audit.scope.tasks[-1].rounds if r.score is not None]
    scores = {"score": [r.score or 0.0 for r in rounds]}
    chart = line_chart([r.number for r in rounds], scores, x_label="round", y_label="score")
    verdict = section("Audit", figures({"verdict": audit.verdict}), *map(str, audit.findings))
    write_page(
        path,
        "Run report",
        verdict,
        section("Score", chart),
        *sections,
        lead=lead,
        private=bool(sections),
    )
