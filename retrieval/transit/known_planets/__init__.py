"""Confirmed planets and their stars, by name. See data/NOTICE for the source."""

from retrieval.transit.known_planets.finding import KnownPlanet, find_planet

__all__ = ["KnownPlanet", "find_planet"]
