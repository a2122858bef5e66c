"""`longline crawl --track`: runs that repeat, and getting each of their changes to `-o`."""
