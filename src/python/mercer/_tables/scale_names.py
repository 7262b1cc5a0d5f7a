"""The ways to scale a column. The command's help lists them, so this file imports nothing."""

# "positive" is "minmax" with 0 for all that is below the range, as the chi2 kernel needs.
SCALES = ("robust", "standard", "minmax", "positive", "none")
