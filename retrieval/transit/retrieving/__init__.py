"""From an observed spectrum to its posterior."""
