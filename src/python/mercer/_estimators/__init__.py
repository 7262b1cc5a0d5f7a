"""The estimators, with one file or folder for each family, and the parts that they share."""
