"""Exploratory models: what the user asks for, the confirmatory model fitted in its place, and its rotation."""
