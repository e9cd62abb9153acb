"""How samples lie in memory: blocks of 64, with their boxes and moments."""
