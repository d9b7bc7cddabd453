"""The subcommands. Each is a thin call of a public function."""
