"""Whole training methods: each returns a network and what it chose."""
