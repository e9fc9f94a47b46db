"""The Ascend back end: tile operations become instructions, which get addresses and flags, and are printed."""
