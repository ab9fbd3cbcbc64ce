purpose: Spreads the batches of the supporting-data queue of control indicators over the workers.
feature: controls
