"""What every back end must compute, held against NumPy."""
