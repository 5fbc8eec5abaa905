"""tensord beside its peers and its limits. Run `python -m bench --help`."""
