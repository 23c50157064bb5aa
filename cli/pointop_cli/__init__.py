"""The command line: it parses, calls the core and prints. Commands import the core only when they run."""
