"""The chaos run and the soak. The suite runs them briefly; as programs they run for longer."""
