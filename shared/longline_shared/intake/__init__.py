"""From commands to frontier writes, for every front door."""
