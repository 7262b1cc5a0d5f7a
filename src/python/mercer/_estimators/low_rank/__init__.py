"""Linear models on a feature map, which stream over the rows."""
