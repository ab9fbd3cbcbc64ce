purpose: Spreads the batches of the indicators queue of control indicators over the workers.
feature: controls
