"""`python -m longline`, the same as the `longline` command."""

from longline.cli import main

main()
