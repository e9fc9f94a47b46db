"""The checks behind the `ascend-*` rules. Every rule's module is imported on each run, and these only for Ascend."""
