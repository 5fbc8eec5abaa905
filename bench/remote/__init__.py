"""The ways of keeping arrays in another process, behind one interface."""
