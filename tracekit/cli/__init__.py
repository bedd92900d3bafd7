"""The command: one file per subcommand, which parses, calls the API and prints."""
