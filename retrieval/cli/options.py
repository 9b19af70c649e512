"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from retrieval.support.errors import InputError
from retrieval.support.names import split_names

MODELS = "auto, pls, svm, svm-exact, knn, dt, rf, vote, stack, xgb, kernel, gp, cnn, mlp"
SCHEMES = "S, SL, N, NL, NM, NML, raw, total, L2, auto"
STEPS = (
    "steps joined by +, as in range:1100-2400+snv+d1:15, from snv, msc, emsc, detrend, smooth, d1, "
    "d2, als, snip, sqrt, total, L2, standardise, range, exclude"
)


def names(text: str, metavar: str = "A,B") -> Any:
    """An option for a list of names, which may be parted by commas or given by repeating it."""

    def split(values: list[str] | None) -> list[str] | None:
        return split_names(",".join(values)) if values else None

    return Option(metavar=metavar, help=text, callback=split)


Spectra = Annotated[Path, Argument(help="A table of spectra, or a folder of instruments' files.")]
Targets = Annotated[list[str], names("The label columns to learn.")]
Labels = Annotated[
    Path | None, Option(metavar="FILE", help="A second table that holds the labels.")
]
Group = Annotated[
    str | None,
    Option(metavar="COL", help="The column that marks replicates, or 'none'. Default: found."),
]
Log = Annotated[list[str] | None, names("Targets to learn as logarithms.")]
Keep = Annotated[
    list[str] | None, names("Standards never to leave out as suspects, or 'all'.", "NAME,NAME")
]
Drop = Annotated[
    list[str] | None, names("Standards to leave out, by name or as 'row 24'.", "NAME,NAME")
]
Seed = Annotated[int, Option(min=0, max=10**7, help="For the folds and the models.")]
Resumed = Annotated[Path, Option(metavar="DIR", help="The folder to write in, or to resume from.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler, such as tcp://host:8786.")
]
Instrument = Annotated[
    str,
    Option(
        metavar="NAME",
        help="chemcam, supercam or none, for its masks and normalisation; auto goes by the axis.",
    ),
]
DustShots = Annotated[
    int, Option(min=0, help="First shots to drop from each ChemCam or SuperCam product.")
]
Opacity = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="A folder of opacity tables, or 'built-in'. Default: those downloaded, else built in.",
    ),
]
OpacityError = Annotated[
    float, Option(metavar="FACTOR", help="On the error that the tables state. 0: they are exact.")
]
TopPressure = Annotated[
    float | None, Option(metavar="BAR", help="Where the atmosphere ends. Default: 1e-10.")
]
StarTemperature = Annotated[
    float | None,
    Option(metavar="K", help="For spots and wide bins. Default: by the star's radius."),
]
Gases = Annotated[
    list[str] | None, names("Default: H2O,CO2,CH4,CO,NH3,SO2, and Na,K below 1.1 µm.")
]
Profile = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="gradient (default), isothermal, guillot, madhusudhan-seager, or a file of your own.",
    ),
]
Chemistry = Annotated[str | None, Option(metavar="NAME", help="free (default) or equilibrium.")]
FreeGases = Annotated[
    list[str] | None, names("Gases that stay free beside equilibrium chemistry. Default: SO2.")
]
Effects = Annotated[
    list[str] | None,
    Option("--with", metavar="A,B", help="Add patchy-clouds, cloud-band, spots, limbs or h-minus."),
]
Priors = Annotated[
    list[str] | None,
    Option(metavar="NAME=LOW:HIGH", help="A range, or NAME=VALUE to fix; may be repeated."),
]
Particles = Annotated[int, Option(help="In each of the full sampler's runs.")]
SampleSeed = Annotated[int, Option(min=0, help="The same seed gives the same samples.")]

Observed = Annotated[list[Path], Argument(help="One planet's spectra, a file for each instrument.")]
_EACH = "Once, or once for each file."
Columns = Annotated[
    list[str] | None,
    Option(metavar="A,B", help=f"What they hold, as in wavelength,width,depth,error. {_EACH}"),
]
WavelengthUnit = Annotated[
    list[str] | None, Option(metavar="UNIT", help=f"um, nm, angstrom, mm, m or auto. {_EACH}")
]
DepthUnit = Annotated[
    list[str] | None,
    Option(metavar="UNIT", help=f"fraction, percent, ppt, ppm, ratio or auto. {_EACH}"),
]
Widths = Annotated[list[str] | None, Option(metavar="KIND", help=f"half, full or auto. {_EACH}")]


def setting(text: str) -> tuple[str, float]:
    """From NAME=NUMBER. A number written with a point stays a float, as a share of 1.0 must."""
    name, _, value = text.partition("=")
    try:
        number = float(value)
    except ValueError:
        raise InputError(f"--set takes NAME=NUMBER, such as epochs=100, not '{text}'.") from None
    whole = number.is_integer() and not (number == 1 and "." in value)
    return name.strip(), int(number) if whole else number
