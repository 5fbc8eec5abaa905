"""Logic-gate cellular automata. The conformance tests share the oracle and the models."""
