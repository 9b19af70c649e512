from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, echo

from retrieval.cli import options

app = Typer(help="Get ChemCam's and SuperCam's spectra as tables.", no_args_is_help=True)


@app.command()
def download(
    instrument: Annotated[str, Argument(help="chemcam or supercam.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to keep it all. Default: the cache.")
    ] = None,
    dust_shots: options.DustShots = 5,
    url: Annotated[str | None, Option(help="A mirror of the PDS Geosciences Node.")] = None,
) -> None:
    """Fetch a laboratory database from the PDS, and write it as a table for 'train'."""
    from retrieval.instruments import is_oxide
    from retrieval.libs import archive
    from retrieval.support import outputs
    from retrieval.support.caches import cache_folder
    from retrieval.support.names import find_name
    from retrieval.tables import write_table

    name = find_name(instrument, list(archive.FOLDERS), "instrument")
    folder = out or cache_folder() / name
    path = folder / f"{name}.parquet"
    outputs.check_output(path, outputs.table_with("sample", "SiO2", endings=(".parquet",)))
    table = archive.download_database(name, folder, url or archive.URL, dust_shots=dust_shots)
    write_table(table, path)
    echo("\n".join(table.notes))
    samples, oxides = table.columns["sample"].nunique(), list(filter(is_oxide, table.columns))
    echo(f"Wrote {path}: {len(table)} spectra of {samples} samples, {table.axis}.")
    echo(f"Next: retrieval train {path} --targets {','.join(oxides[:9])} --out {name}.model")


@app.command()
def gather(
    products: Annotated[list[Path], Argument(help="ChemCam CCS files or SuperCam FITS files.")],
    out: Annotated[Path, Option(metavar="TABLE", help="CSV, TSV, Parquet or npz.")],
    dust_shots: options.DustShots = 5,
) -> None:
    """Average each product's shots, and write them as one table with a row for each file."""
    from retrieval import libs
    from retrieval.support import outputs
    from retrieval.tables.writing import check_table_ending, write_table

    check_table_ending(out)
    table = libs.gather(products, dust_shots)
    outputs.check_output(out, outputs.spectra(list(table.columns)), *products)
    write_table(table, out)
    echo("\n".join([*table.notes, f"Wrote {out}: {len(table)} spectra, {table.axis}."]))
