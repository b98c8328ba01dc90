"""Sample mail and private servers, shared by the tests and the benchmarks."""
