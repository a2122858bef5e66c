"""What is on the wire: commands, and the messages that Longline writes."""
