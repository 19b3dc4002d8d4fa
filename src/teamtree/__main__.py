"""`python -m teamtree`."""

from teamtree.cli import launch

launch()
