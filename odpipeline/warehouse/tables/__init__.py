"""What each stored table holds, grouped by the stage that writes it."""
