"""What every service shares: settings, messages, URL rules, the frontier and the sinks."""
