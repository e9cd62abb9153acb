"""Evening out the lighting. `lighting.py` is the way in."""
