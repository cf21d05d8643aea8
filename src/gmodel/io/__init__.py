"""Writing results, and saving and loading fits."""
