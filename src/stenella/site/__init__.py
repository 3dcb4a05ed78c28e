"""Hydrophones, clocks and water: what they are, how sound travels, and the files that describe them."""
