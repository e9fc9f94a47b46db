"""The parts of the two Ascend dialects, whose namespaces are `ascend_a2` and `ascend_950`."""
