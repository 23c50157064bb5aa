"""Predicting on any geometry, and scoring predictions."""
