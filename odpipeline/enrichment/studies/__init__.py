"""Questions about a month that take many more fits than the month itself."""
