"""How results are shown: a module for each type of result."""
