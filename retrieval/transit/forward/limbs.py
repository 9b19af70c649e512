"""A morning limb and an evening one, which differ in temperature and in the height of the cloud."""

from retrieval.transit.forward.components import Domain, Parameter, Terminator, Values
from retrieval.transit.forward.priors import Uniform
from retrieval.transit.forward.profiles import TEMPERATURE

_DIFFERENCES = {TEMPERATURE: "evening_warming", "log_cloud_pressure": "evening_clearing"}


class TwoLimbs(Terminator):
    """The other parameters are the mean of the two. Both limbs have one radius at 10 bar."""

    def describe(self) -> str:
        return "a morning and an evening limb"

    @property
    def names(self) -> tuple[str, ...]:
        return "morning", "evening"

    def declare(self, domain: Domain) -> list[Parameter]:
        warming, clearing = _DIFFERENCES.values()
        kelvins, decades = Uniform(-1000.0, 1000.0), Uniform(-6.0, 6.0)
        return [
            Parameter(warming, "K", "evening warming", kelvins, "both", default=0.0)._replace(
                simulated=(0, 400)
            ),
            Parameter(clearing, "dex", "evening clearing", decades, "both", default=0.0)._replace(
                simulated=(0, 3)
            ),
        ]

    def sides(self, values: Values) -> list[Values]:
        differences = {
            name: values[other] for name, other in _DIFFERENCES.items() if name in values
        }
        return [
            {**values, **{name: values[name] + half * gap for name, gap in differences.items()}}
            for half in (-0.5, 0.5)
        ]
