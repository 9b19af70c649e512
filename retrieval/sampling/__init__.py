"""A sampler for any likelihood on the unit cube."""
