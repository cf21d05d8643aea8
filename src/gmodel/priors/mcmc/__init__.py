"""Families whose posterior is sampled, and the driver that they share."""
