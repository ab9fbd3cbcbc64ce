purpose: Shows lag tools how far the producer reports have been read.
