"""`python -m qaeguard`."""

from qaeguard.cli import main

main()
