from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from retrieval.cli import options
from retrieval.support.errors import InputError


def predict(
    model: Annotated[Path, Argument(help="A file written by 'retrieval train'.")],
    spectra: Annotated[
        list[Path], Argument(help="Tables, instruments' files or folders, or one transit's files.")
    ],
    out: Annotated[Path, Option(metavar="CSV", help="The predictions to write.")],
    level: Annotated[float, Option(help="The probability that an interval holds the truth.")] = 0.9,
    per_sample: Annotated[
        bool, Option("--per-sample", help="One result for each sample: the mean of its spectra.")
    ] = False,
    group: Annotated[
        str | None,
        Option(
            metavar="COL", help="The column that marks a sample's spectra. Implies --per-sample."
        ),
    ] = None,
    correction: Annotated[
        Path | None,
        Option(metavar="FILE", help="A factor for each wavelength, to multiply the spectra by."),
    ] = None,
    divide: Annotated[
        bool, Option("--divide", help="Divide by the correction, as for Earth-to-Mars factors.")
    ] = False,
    dust_shots: options.DustShots = 5,
    columns: options.Columns = None,
    wavelength_unit: options.WavelengthUnit = None,
    depth_unit: options.DepthUnit = None,
    widths: options.Widths = None,
) -> None:
    """Predict labels, with intervals, and flag unfamiliar spectra."""
    from retrieval.axes import matching_channels
    from retrieval.calibration.model import load
    from retrieval.calibration.replicates import group_unknowns
    from retrieval.calibration.scores import REASON, TOTAL, limit_column
    from retrieval.libs import Correction
    from retrieval.preprocessing.targets import is_abundance
    from retrieval.support import outputs
    from retrieval.tables import Table, write_csv
    from retrieval.tables.formats import file_of
    from retrieval.tables.merging import stack_columns

    outputs.check_output(out, outputs.PREDICTIONS, model, correction, *map(file_of, spectra))
    if divide and correction is None:
        raise InputError("--divide needs a --correction to divide by.")
    correction_step = None if correction is None else Correction.read(correction, divide)
    fitted = load(model)
    observed = any((columns, wavelength_unit, depth_unit, widths))
    if any(name.casefold() == "temperature" or is_abundance(name) for name in fitted.targets):
        from retrieval.transit.observations import is_observation

        observed = observed or any(map(is_observation, spectra))
    if observed:
        from retrieval.transit import read_observation

        observation = read_observation(
            spectra,
            columns=columns,
            wavelength_unit=wavelength_unit,
            depth_unit=depth_unit,
            widths=widths,
        )
        tables: Iterable[Table] = [observation.table(fitted.axis)]
    else:
        tables = (fitted.read(path, dust_shots=dust_shots) for path in spectra)
    results, notes = [], [*fitted.warnings(), *(f"Opacities: {text}" for text in fitted.opacities)]
    for table in tables:
        if correction_step is not None:
            table = correction_step.correct(table, fitted.used_axis)
            notes.append(f"{'Divided' if divide else 'Multiplied'} by the factors of {correction}.")
        grouping = group_unknowns(table, fitted.targets, group) if per_sample or group else None
        if grouping is not None:
            notes.append(f"Replicates in {table.source}: {grouping}")
        results.append(fitted.predict(table, level, per_sample=grouping or False, progress=True))
        notes += table.notes
        if matching_channels(table.axis, fitted.used_axis) is None:
            notes.append(f"Resampled {table.axis} to the model's {fitted.axis}.")
    if len(results) > 1:
        results = [
            part if path.is_dir() and "file" in part else part.assign(file=str(path))
            for part, path in zip(results, spectra, strict=True)
        ]
    write_csv(result := stack_columns(results), out)
    for note in dict.fromkeys(notes):
        echo(note)
    echo(f"Wrote {out}: {len(result)} predictions with {100 * level:g}% intervals.")
    if fitted.totalled:
        ends = dict.fromkeys(f"{end:.1f}" for end in result[TOTAL].agg(["min", "max"]))
        echo(f"Total of {', '.join(fitted.totalled)}: {' to '.join(ends)}.")
    for target, limit in fitted.detection_limits.items():
        if below := (result[target] < limit).sum():
            echo(f"{target}: {below} lie below its limit of detection, {limit:.3g}.")
    if limits := result.filter(map(limit_column, fitted.targets)).to_numpy().sum():
        echo(f"Upper limits: {limits} abundances lie below their knee. Quote only their _high.")
    if unfamiliar := result["unfamiliar"].sum():
        echo(f"Unfamiliar: {unfamiliar} of them, unlike the standards. Don't rely on those.")
        first = result[REASON][result["unfamiliar"]].iloc[0]
        echo(f"The column {REASON} says why. The first: {first}.")
        if observed:
            echo("'retrieval retrieve' fits the spectrum itself, with its errors and with clouds.")
