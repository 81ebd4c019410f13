"""Time fedtrail beside its peers, and rewrite the tables in docs/performance.md."""

import argparse
import signal
import sys
import time
import traceback
from contextlib import ExitStack

from benchmarks import calls, commands, consortium, fusion, growth, history, page, rounds
from benchmarks.bench import Bench, say
from benchmarks.measuring import ROOT
from benchmarks.scale_out import dask
from benchmarks.transfer import transfer

PAGE = ROOT / "docs/performance.md"
# A section yields its table's header, then each row as it is measured. Those that share the long
# history come last, so that its services are not running under the others.
SECTIONS = {
    "rounds": rounds.rounds,
    "fusion": fusion.fusion,
    "gas": growth.gas,
    "scale": growth.scale,
    "transfer": transfer,
    "dask": dask,
    "commands": commands.commands,
    "api": calls.api,
    "kmedoids": calls.kmedoids,
    "latency": history.latency,
    "audit": history.audit,
    "consortium": consortium.consortium,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; by default all")
    add("--quick", action="store_true", help="tiny inputs, to check the benchmarks; writes nothing")
    add("--no-peers", action="store_true", help="leave out Flower and FasterPAM; writes nothing")
    add("--chain", choices=["anvil", "ganache"], default="anvil", help="holds the long history")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}; choose from {', '.join(SECTIONS)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        bench = Bench(stack, options.quick, not options.no_peers, options.chain)
        for name in SECTIONS:
            if name in (options.sections or SECTIONS):
                run(name, bench)
    return f"{len(bench.failures)} measurements failed." if bench.failures else 0


def run(name, bench):
    say(f"\n== {name}")
    start, failures, rows = time.monotonic(), len(bench.failures), []
    try:
        for row in SECTIONS[name](bench):
            rows.append(row)
            print(page.line(row), flush=True)
    except Exception:  # The other sections are still worth their time.
        bench.fail(traceback.format_exc())
    if len(bench.failures) == failures and bench.peers and not bench.quick:
        page.rewrite(PAGE, name, page.table(rows))
        page.rewrite(PAGE, "machine", f"Measured on {page.machine()}.")
    say(f"({time.monotonic() - start:.0f} s)")


if __name__ == "__main__":
    sys.exit(main())
