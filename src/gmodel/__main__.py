"""`python -m gmodel`."""

from gmodel.cli import main

main(prog_name="gmodel")
