"""The components of an atmosphere, and the transit depth that they give."""
