purpose: Spreads the partitions of the record topics over the workers.
reads_records: true
