"""Child processes, and keeping them running."""
