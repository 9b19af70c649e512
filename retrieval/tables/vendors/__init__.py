"""The files that instruments and their programs write, a module for each format."""
