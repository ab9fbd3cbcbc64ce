purpose: Reads the record topics again for a recollection, while intake keeps the served scores current.
reads_records: true
