"""The lazy Gram matrix and the other native operations. Only this package imports the extension."""
