"""An invented city, as detections or as counts, with the truth beside it."""
