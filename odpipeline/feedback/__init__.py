"""What the user is told: errors, progress, costs and safe Markdown."""
