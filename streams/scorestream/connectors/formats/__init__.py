"""Decodes a table's messages, or a file's rows, into a version frame.

`decoder.Decoder.decode` is the way in, and `batches` has what it takes and gives. It works on a whole batch at a time,
and a message passes these modules in order. `reader` drives steps 1 to 4, and a file's rows join at step 2.

1. `documents` turns the bytes into JSON text, and takes off a schema that came with it. It asks `registry` about Avro
   and JSON Schema frames. `unions` then unwraps Avro that was printed as JSON.
2. `envelopes` finds the change in that text: its operation, time, position, and old and new rows. It has a function
   for each kind of feed, so a new envelope goes there. `jsontext` does the parsing.
3. `cells` takes each field out of the rows, as text, under the names that `field_names` gives it.
4. `changes` types the cells through `values/`, forms the key, and names the fields that are unknown, missing or
   unchanged. `toast` knows Debezium's placeholder for the last.
5. `decoder` gives a deletion without a row its message's key (`keys`), applies what the `headers` say, settles each
   change's time, and adds digests. The changes are now versions.

Each step records in `faults` why it rejects a message. `field_tracker` notices fields that never come, or stop coming.
"""
