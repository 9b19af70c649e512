"""Checked posteriors for many planets, from one trained network."""

from retrieval.transit.surveys.catalogue import Catalogue, read_catalogue
from retrieval.transit.surveys.model import SurveyModel
from retrieval.transit.surveys.results import Survey
from retrieval.transit.surveys.submissions import write_submission
from retrieval.transit.surveys.surveying import survey

__all__ = ["Catalogue", "Survey", "SurveyModel", "read_catalogue", "survey", "write_submission"]
