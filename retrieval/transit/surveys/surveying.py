"""From a catalogue of spectra to every planet's checked posterior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from retrieval.support.checkpoints import fingerprint, remembered
from retrieval.support.errors import InputError
from retrieval.support.files import PathLike
from retrieval.support.names import split_names
from retrieval.support.outputs import SURVEY, check_folder
from retrieval.support.progress import progress_bar
from retrieval.support.running import Failure
from retrieval.transit.forward.choices import (
    Choices,
    component_document,
    component_from,
    components_of,
)
from retrieval.transit.retrieving.posterior import NOT_MODELLED
from retrieval.transit.retrieving.priors import Change
from retrieval.transit.retrieving.problem import Problem
from retrieval.transit.retrieving.setup import Setup
from retrieval.transit.retrieving.solving import PARTICLES, checked_particles
from retrieval.transit.surveys.calibration import coverage, simulated
from retrieval.transit.surveys.catalogue import Catalogue, read_catalogue
from retrieval.transit.surveys.fitting import Checker, pytree_identity
from retrieval.transit.surveys.model import SurveyModel
from retrieval.transit.surveys.problems import problems_of
from retrieval.transit.surveys.proposal import learned_of
from retrieval.transit.surveys.results import MODEL_FILE, Survey
from retrieval.transit.surveys.training import train

SIMULATIONS, EPOCHS, CHECKS = 2**19, 8, 100
_SIMULATION_RANGE = 1000, 2**24


def survey(
    source: Catalogue | pd.DataFrame | PathLike,
    *,
    out: PathLike | None = None,
    model: SurveyModel | PathLike | None = None,
    gases: str | Sequence[str] | None = None,
    priors: Mapping[str, Change] | None = None,
    opacity: PathLike | None = None,
    opacity_error: float = 1.0,
    top: float | None = None,
    components: Choices = (),
    simulations: int = SIMULATIONS,
    epochs: int = EPOCHS,
    checks: int = CHECKS,
    particles: int = PARTICLES,
    seed: int = 0,
    scheduler: str | None = None,
    announce: Callable[[str], None] = lambda text: None,
    progress: bool = True,
) -> Survey:
    """Train a posterior network for these planets, and check its answer for each of them.

    Args:
        source: see :func:`read_catalogue`.
        out: a folder for the tables, the model and the finished planets, which are not run again.
        model: one from an earlier survey on these bins, in place of training. The gases, priors,
            top and components that were chosen for it are the defaults.
        gases, priors, opacity, opacity_error, top, components, seed, progress: as for
            :func:`retrieve`.
        simulations: atmospheres to train on.
        epochs: passes over them, each with fresh noise.
        checks: simulated planets on which a new model's coverage is measured.
        particles: of the full sampler, for a planet that needs it.
        scheduler: the address of a Dask cluster to check the planets on.
        announce: called with a sentence before each long step.
    """
    if not _SIMULATION_RANGE[0] <= simulations <= _SIMULATION_RANGE[1] or epochs < 1 or checks < 0:
        raise InputError(
            "Train on {:,} to {:,} simulations, for 1 epoch or more.".format(*_SIMULATION_RANGE)
        )
    folder, particles = check_folder(out, SURVEY, source), checked_particles(particles)
    cells, catalogue = folder and folder / "cells", read_catalogue(source)
    fitted = model if isinstance(model, SurveyModel | None) else SurveyModel.load(model)
    given: dict[str, Any] = {
        "gases": None if gases is None else split_names(gases),
        "priors": {name: np.asarray(ends, float).tolist() for name, ends in (priors or {}).items()}
        or None,
        "top": top,
        "components": list(map(component_document, components_of(components))) or None,
    }
    options = {name: value for name, value in given.items() if value is not None}
    options = options if fitted is None else fitted.options | options
    # The user's own components are no stored kind, so those that are given are used as they are.
    chosen = components or list(map(component_from, options.get("components", [])))
    setup = Setup.build(
        catalogue.bins, options.get("gases"), opacity, options.get("top"), chosen, opacity_error
    )
    problems, examples, skipped = problems_of(catalogue, setup, options.get("priors"))
    if not examples:
        raise _nothing_fitted(skipped)
    first = examples[0]
    if not learned_of(first.likelihood.free):
        raise InputError("A survey needs a free parameter besides the radius.")
    if fitted is None:
        announce(f"Training a network on {simulations:,} simulations, or resuming with it.")
        fitted = _trained(examples, options, (simulations, epochs, seed), cells, progress)
    else:
        fitted.require(examples, "The model" if model is fitted else str(model))
    checker = Checker(fitted.proposal, problems, particles, seed)
    if model is None:
        if checks:
            made, truths = simulated(examples, checks, seed)
            documents = checker.run(made, cells, "Calibrating", progress, scheduler)
            fitted = replace(fitted, calibration=coverage(documents, truths, first.likelihood.free))
        if folder is not None:
            fitted.save(folder / MODEL_FILE)

    announce(f"Checking {len(problems)} planets.")
    results = checker.run(list(problems.planets.values()), cells, "Checking", progress, scheduler)
    outcomes = dict(zip(problems, results, strict=True))
    skipped |= {name: str(one) for name, one in outcomes.items() if isinstance(one, Failure)}
    if not (fits := {name: fit for name, fit in outcomes.items() if name not in skipped}):
        raise _nothing_fitted(skipped)
    notes = (*catalogue.notes, *first.notes, first.description, *fitted.notes, NOT_MODELLED)
    free = tuple(next(iter(fits.values()))["parameters"])
    shared = {
        name: str(prior)
        for name, prior in first.priors.items()
        if all(str(other.priors[name]) == str(prior) for other in examples)
    }
    found = Survey(catalogue.planets, free, fits, skipped, fitted, checker, shared, notes)
    if folder is not None:
        found.write_tables(folder)
    return found


def _nothing_fitted(skipped: dict[str, str]) -> InputError:
    name, reason = next(iter(skipped.items()))
    return InputError(f"No planet can be fitted. For planet {name}: {reason}")


def _trained(
    problems: list[Problem],
    options: dict[str, Any],
    effort: tuple[int, int, int],
    cells: Path | None,
    progress: bool,
) -> SurveyModel:
    def trained() -> dict[str, Any]:
        with progress_bar("Training", 1, progress) as advance:
            proposal, losses = train(problems, *effort, advance)
        note = (
            f"Network: trained for {effort[1]} epochs on {effort[0]:,} simulations of planets like "
            f"{len(problems)} given ones. It gains {-losses[-1]:.1f} nats on the prior."
        )
        return SurveyModel(proposal, options, coverage([], np.empty(0), ()), (note,)).document()

    if cells is None:
        return SurveyModel.from_document(trained())
    model = pytree_identity(problems[0].likelihood.model)
    planets = [
        [one.binned.wavelength, one.binned.error, *pytree_identity(one.priors)] for one in problems
    ]
    path = cells / f"network_{fingerprint(model, options, effort, planets)}.zip"
    return SurveyModel.from_document(remembered(path, trained))
