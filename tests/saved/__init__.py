"""Interrupted crawls as each stored format had them. Later versions must open them all."""
