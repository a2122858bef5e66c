"""Running Longline on one machine: `crawl`, `up`, and several workers under one command."""
