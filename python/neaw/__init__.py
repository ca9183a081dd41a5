"""Layers, models, data and trainers that learn without backpropagation."""
