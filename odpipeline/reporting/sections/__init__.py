"""A module for each section of the report. Each turns results into the text, tables and charts of its template."""
