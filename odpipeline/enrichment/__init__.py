"""The rule, the chain of epochs, and the evidence and studies about them."""
