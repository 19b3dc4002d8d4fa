"""`python -m teamtree`."""

from teamtree.cli import main

main()
