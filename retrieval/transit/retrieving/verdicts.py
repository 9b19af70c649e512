"""What a retrieval can say of itself, as codes, and the sentences that show them."""

from collections.abc import Sequence

from retrieval.support.reasons import Code, Reason


class Doubt(Code):
    """A reason to doubt a retrieval."""

    NOT_CONVERGED = (
        "The sampler has not converged (R-hat {r_hat:.3f}, {effective_size:,.0f} effective "
        "samples, log evidence uncertain by {log_evidence_error:.2f}). Raise --particles."
    )
    ERRORS_TOO_SMALL = (
        "Poor fit: the error bars of {instrument} would have to be {factor:.1f} times as large."
    )
    STRETCH_OFF = (
        "Poor fit: {instrument} is off by {deviations:.1f} standard deviations from {low:.3g} to "
        "{high:.3g} µm."
    )
    TOO_FEW_BINS = (
        "Too few bins: {points} points make {bins} at the opacities' resolution, for {free} "
        "parameters. Fit fewer --gases, or add a spectrum."
    )
    PRIOR_EDGE = "{name} is piled against the edge of its prior, at {end:.4g}."
    TABLE_EDGE = "{name} is piled against the edge of the opacity tables, at {end:.4g}."
    NEARLY_UNBOUND = (
        "The atmosphere is at the edge of being unbound, which cuts the posterior short. Check the "
        "planet's mass."
    )
    BROWN_DWARF = (
        "A mass of {mass:.3g} Jupiters is a brown dwarf's. If it is in Earths, give {jupiters:.3g}."
    )


POOR_FITS = Doubt.ERRORS_TOO_SMALL, Doubt.STRETCH_OFF


class Remark(Code):
    """Something to know of a retrieval, which is no reason to doubt the rest of it."""

    FLAT = "The spectrum is consistent with a flat line, so no gas is detected."
    OUTLIERS = "Outlying points ({count}): {places} µm."
    SET_ASIDE = "Given almost no weight, as far off both the model and its neighbours: {places} µm."
    WEAK_EVIDENCE = (
        "{gas} is only tentative: its log Bayes factor is about {log_bayes_factor:.1f}, and a "
        "detection needs 3."
    )
    TRY_EXTENSION = (
        "Of the extensions, '{name}' is the most likely to mend the fit: add --with {name}, or try "
        "them all with --compare."
    )
    NO_EXTENSION = "No extension is likely to mend the fit. Check the errors, or add --gases."
    ONE_POINT = "{gas} is only tentative: it hangs on the point at {wavelength:.4g} µm."


def verdict_of(doubts: Sequence[Reason], remarks: Sequence[Reason]) -> str:
    first = [remark for remark in remarks if remark.code is Remark.FLAT]
    last = [remark for remark in remarks if remark.code is not Remark.FLAT]
    judgement = list(map(str, doubts)) or ["The model fits and the sampler converged."]
    return " ".join([*map(str, first), *judgement, *map(str, last)])
