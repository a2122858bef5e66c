"""One crawler process: leases in, acknowledgements out."""
