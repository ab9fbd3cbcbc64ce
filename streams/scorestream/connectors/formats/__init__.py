"""Decodes a table's messages, or a file's rows, into a version frame.

`decoder.Decoder.decode` is the way in, and `batches` has what it takes and gives. It works on a whole batch at a time,
and a message passes these modules in order. `reader` drives steps 1 to 4, and a file's rows join at step 2.

1. `documents` turns the bytes into JSON text, and takes off a schema that came with it. It asks `registry` about a
   framed message, which `avro` or `protobuf` reads. `unions` and `cloudevents` then undo those two wrappings.
2. `envelopes` finds the change in that text: its operation, time, position, and old and new rows. A new envelope goes
   there. `jsontext` does the parsing.
3. `cells` takes each field out of the rows, as text, under the names that `field_names` gives it. Before that, `nested`
   has followed any path that leads through an array or through JSON held as text.
4. `changes` types the cells through `values/`, forms the key, and names the fields that are unknown, missing or
   unchanged. `toast` knows Debezium's placeholder for the last. A key that the row lacks comes from the message's
   (`message_keys`, `keys`).
5. `decoder` applies what the `headers` say, settles each change's time, and adds digests. The changes are now versions.

Each step records in `faults` why it rejects a message. `field_tracker` notices fields that never come, or stop coming.
"""
