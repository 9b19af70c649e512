"""The regularisation study of Li, Klein et al. (arXiv:2502.03755), for any table."""

from retrieval.studies.designs import DESIGNS, Design
from retrieval.studies.pooling import PooledStudy, pooled_study
from retrieval.studies.results import Study
from retrieval.studies.studying import study

__all__ = ["DESIGNS", "Design", "PooledStudy", "Study", "pooled_study", "study"]
