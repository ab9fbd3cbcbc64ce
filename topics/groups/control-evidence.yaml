purpose: Spreads the batches of the evidence queue of control indicators over the workers.
feature: controls
