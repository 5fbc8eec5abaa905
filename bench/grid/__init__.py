"""ARC grid programs."""
