"""Recipes that make the shipped models, or a user's own. Only these need PyTorch."""
