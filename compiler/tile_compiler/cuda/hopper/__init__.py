"""Faster forms for sm_90a: `wgmma`, TMA, mbarriers and producer warps."""
