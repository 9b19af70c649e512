"""Models times schemes on one table."""
