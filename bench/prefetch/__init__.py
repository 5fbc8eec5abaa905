"""The memory oracle's predictors, compared on the same traces."""
