"""The one exception that users are meant to read."""


class PipelineError(ValueError):
    """A fault in the input or the settings. Its message names the cause and what to change."""
