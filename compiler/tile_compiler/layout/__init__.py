"""Which thread holds each element of a fragment or runs each iteration, and where shared elements lie."""
