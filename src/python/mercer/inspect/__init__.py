"""Explain a fitted model's predictions, by its input columns or by its training rows."""

from mercer.inspect._attributions import Attributions, attributions
from mercer.inspect._gradients import gradients
from mercer.inspect._influence import InfluentialRows, influential_rows

__all__ = ["Attributions", "InfluentialRows", "attributions", "gradients", "influential_rows"]
