from pathlib import Path
from typing import Annotated

from typer import Option, echo

from retrieval.cli import options
from retrieval.cli.output import print_table
from retrieval.support.errors import InputError


def train(
    table: options.Spectra,
    targets: options.Targets,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    model: Annotated[str, Option(metavar="NAME", help=f"One of {options.MODELS}.")] = "auto",
    labels: options.Labels = None,
    group: options.Group = None,
    scheme: Annotated[
        str, Option(metavar="NAME", help=f"One of {options.SCHEMES}; or {options.STEPS}.")
    ] = "auto",
    log: options.Log = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=NUMBER", help="A setting of the model, such as epochs=100."),
    ] = None,
    instrument: options.Instrument = "auto",
    keep: options.Keep = None,
    drop: options.Drop = None,
    report: Annotated[
        Path | None,
        Option(metavar="HTML", help="Also write the errors, and the wavelengths that matter."),
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Learn labels from spectra, and print the held-out errors."""
    from retrieval.calibration import training
    from retrieval.report.tables import error_table
    from retrieval.support import outputs
    from retrieval.tables import read_table
    from retrieval.tables.formats import file_of

    inputs = file_of(table), labels and file_of(labels)
    outputs.check_output(out, outputs.MODEL, *inputs)
    if report is not None:
        if report.resolve() == out.resolve():
            raise InputError("The report would replace the model. Give them different names.")
        outputs.check_output(report, outputs.MODEL_REPORT, *inputs)
    chosen = {name.replace("-", "_"): value for name, value in map(options.setting, settings or [])}
    standards = read_table(table, labels, targets=targets)
    fitted = training.train(
        standards,
        targets,
        model=model,
        group=group,
        scheme=scheme,
        log=log or (),
        settings=chosen,
        instrument=instrument,
        keep=keep or (),
        drop=drop or (),
        seed=seed,
    )
    fitted.save(out)
    echo("\n".join(fitted.notes))
    echo("\nErrors on held-out rows:")
    print_table(error_table(fitted))
    echo(f"Wrote {out}")
    if report is not None:
        from retrieval.report.model import write_model_report

        write_model_report(fitted, standards, report)
        echo(f"Wrote {report}")
