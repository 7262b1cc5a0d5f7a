"""What a model file holds of the command's own steps."""

from mercer.io._records import Layout

TABLE_LAYOUTS: list[Layout] = []
