"""Arithmetic that every method shares: arrays in, frozen dataclasses out."""
