"""The support vector machines."""
