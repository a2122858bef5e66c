"""The files that users bring: seeds, commands and rules."""
