import re

from fedtrail.console.explorer import write_run_report
from fedtrail.console.page import render
from fedtrail.fl.decisions import decide
from fedtrail.fl.rounds.inputs import Decision
from fedtrail.protocol.terms import Policy
from fedtrail.simulation.in_process import run_in_this_process
from fedtrail.simulation.plan import start_simulation
from tests.audit.scribe import Scribe, worked_case
from tests.toy import audited, toy_plan


def report(tmp_path, audit, sections=()):
    write_run_report(tmp_path / "report.html", audit, sections, lead="Simulated.")
    return (tmp_path / "report.html").read_text()


def test_the_verdict_comes_first_and_tracks_make_it_private(tmp_path):
    scribe = Scribe()
    audit = scribe.audit(worked_case(scribe).opening)
    text = report(tmp_path, audit, [render("section.html", title="Tracks")])
    headings = [heading.strip() for heading in re.findall(r"<h2>([^<]+)", text)]
    assert headings == ["Audit incomplete", "Lineage", "Tracks", "What the audit covers"]
    assert "Private." in text and "Simulated." in text
    assert "Private." not in report(tmp_path, audit)


def test_charts_hold_each_signed_off_rounds_score_and_weights(tmp_path):
    scribe = Scribe()
    text = report(tmp_path, scribe.audit(worked_case(scribe).opening))
    assert re.findall(r"<title>(\w+: [0-9.]+ at \d)</title>", text) == [
        *("score: 0.5 at 1", "score: 0.75 at 3"),
        *("north: 0.75 at 1", "north: 0.5 at 3"),
        *("south: 0.25 at 1", "south: 0.5 at 3"),
    ]
    assert re.findall(r"</svg>([0-9.]+)%", text) == ["34.5", "24.1", "34.5", "6.9"]  # In 29ths.


def test_a_cheating_global_server_is_named_with_its_round(consortium, tmp_path):
    def cheat(task, round_, *rest):
        honest = decide(task, round_, *rest)
        shift = 1 if round_.number == 2 else 0
        return Decision(honest.verdicts, honest.result | {"w": honest.result["w"] + shift})

    simulation = start_simulation(
        consortium, toy_plan(sizes=(1, 1), policy=Policy(job="detection"))
    )
    simulation.global_server.rule = cheat
    run_in_this_process(simulation)
    text = report(tmp_path, audited(simulation))
    assert "<h1>Federated detection</h1>" in text and "Audit failed" in text
    assert "A rule was broken by global-server in round 2." in text
    marked = re.findall(r'class="node [^"]*broken" data-step="(\d+)"', text)
    assert marked == [str(simulation.task.rounds[1].result.index)]
