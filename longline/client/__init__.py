"""The Python client. `client.py` is its front; the other modules are what it is made of."""
