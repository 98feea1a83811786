"""Refitting on resamples."""
