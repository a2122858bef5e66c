"""Sound inputs for each parser, ways to damage them, and what must hold of any input."""
