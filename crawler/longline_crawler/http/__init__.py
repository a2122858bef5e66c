"""One HTTP exchange, on libcurl: where it may connect, what is sent, and what came of it."""
