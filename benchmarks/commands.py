"""The commands that work on files, each on a small and a large input."""

from functools import partial

from benchmarks.measuring import fedtrail
from benchmarks.tasks import evidence_options
from benchmarks.traffic import area_options, rows_in, write_areas


def commands(bench):
    yield "Command", "Input", "Time", "Peak memory"
    measure = partial(bench.attempt, fedtrail, env=bench.home())
    small, large = bench.folder(), bench.folder()
    if not bench.quick:
        yield "`demo`", "", *measure("demo", "--out", small / "demo")
    model = small / "detection/model.safetensors"
    for folder, copies in bench.pick([(small, 1), (large, 10)], [(small, 1)]):
        files = write_areas(folder, copies, every=bench.pick(2, 8))
        given = f"{rows_in(*files.values()):,} synthetic rows in 3 areas, 1 round"
        for job in "detection", "clustering":
            options = *area_options(files), "--job", job, "--rounds", 1, "--out", folder / job
            yield f"`simulate --job {job}`", given, *measure("simulate", *options)
        file = next(iter(files.values()))
        for name, line in _on_file(file, model, folder).items():
            yield f"`{name}`", f"{rows_in(file):,} synthetic rows", *measure(name, *line)
    if bench.data:
        taxis, highway = "shanghai/taxis.csv.gz", "ngsim/us101-labelled.csv.gz"
        for name, file in ("inspect", taxis), ("cluster", taxis), ("detect", highway):
            line = _on_file(bench.data / file, model, bench.folder())[name]
            yield f"`{name}`", f"`{file}`", *measure(name, *line)
    for job in "detection", "clustering":
        run = small / job
        given = f"the small {job} run"
        yield "`audit`", given, *measure("audit", run / "run.car", *evidence_options(run))
        export = run / "model.safetensors", "--out", small / f"{job}.onnx"
        yield "`onnx`", given, *measure("onnx", *export)


def _on_file(file, model, folder):
    return {
        "inspect": (file,),
        "detect": (file, "--model", model, "--out", folder / "alerts.csv"),
        "cluster": (file, "--out", folder / "labels.csv"),
    }
