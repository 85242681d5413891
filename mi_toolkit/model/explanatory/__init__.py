"""Models with predictors: the regressions that the user asks for, how they are built, and their parameters."""
