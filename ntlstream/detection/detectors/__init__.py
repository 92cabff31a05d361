"""One file for each kind of detector. `registry.py` lists them."""
