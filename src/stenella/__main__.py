"""`python -m stenella` is the `stenella` command."""

from stenella.cli.main import main

main()
