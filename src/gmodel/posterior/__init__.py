"""Each person's posterior, and decisions about the group that the persons make up."""
