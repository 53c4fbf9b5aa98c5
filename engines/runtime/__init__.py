"""Placing, loading and running a prepared model."""
