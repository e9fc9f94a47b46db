"""Settings, module lookup and caches: the one way into the compiler for the CLI, the server and the runner."""
