"""A peer's server: `python -m bench.remote NAME`. It ends when its standard input does."""

import importlib
import os
import sys

importlib.import_module(f"bench.remote.{sys.argv[1]}").serve()
os._exit(0)  # PyTorch RPC would wait for its client.
