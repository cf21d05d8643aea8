"""One web page of findings, plots and checks."""
