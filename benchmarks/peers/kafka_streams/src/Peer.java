import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.StoreBuilder;
import org.apache.kafka.streams.state.Stores;

/** The workload's cells in Kafka Streams, from each incident's latest version. Arguments: see peers/__init__.py. */
public class Peer {
    static final int BREAKDOWNS = 5, MEASURES = 4, NONE = -1;
    static final List<int[]> CUTS = new ArrayList<>();
    static long changes;
    static boolean debezium, live;
    // Changes read, changes whose deltas have been sent on, and deltas sent but not yet summed.
    static final AtomicLong read = new AtomicLong(), passed = new AtomicLong(), inFlight = new AtomicLong();

    record Cell(String source, String day, int first, String firstElement, int second, String secondElement) {
        String key() {
            StringBuilder key = new StringBuilder(source).append('|').append(day);
            for (int i = 0; i < BREAKDOWNS; i++) {
                key.append('|').append(i == first ? firstElement : i == second ? secondElement : "*");
            }
            return key.toString();
        }
    }

    /** Retracts an incident's former version and adds the new one. Deltas are netted before they are repartitioned. */
    static class Deltas implements Processor<String, byte[], String, byte[]> {
        final Map<Cell, long[]> deltas = new HashMap<>();
        KeyValueStore<String, String> latest;
        long held, sentAt = System.currentTimeMillis();

        @Override
        public void init(ProcessorContext<String, byte[]> context) {
            latest = context.getStateStore("latest");
            context.schedule(Duration.ofMillis(live ? 250 : 20), PunctuationType.WALL_CLOCK_TIME, now -> {
                if (live || now - sentAt >= 5000 || read.get() == changes) send(context, now);
            });
        }

        @Override
        public void process(Record<String, byte[]> record) {
            if (read.getAndIncrement() == 0) System.err.println("reading from the topic");
            held++;
            Incident after = Incident.parse(record.value(), debezium);
            String stored = latest.get(record.key());
            Incident before = stored == null ? null : Incident.unpack(stored);
            if (before != null && before.sys_mod_count() >= after.sys_mod_count()) return;
            latest.put(record.key(), after.pack());
            List<Incident.Fact> added = after.facts(), retracted = before == null ? List.of() : before.facts();
            for (Incident.Fact fact : retracted) if (!added.contains(fact)) add(fact, -1);
            for (Incident.Fact fact : added) if (!retracted.contains(fact)) add(fact, 1);
        }

        void add(Incident.Fact fact, int sign) {
            for (int[] cut : CUTS) {
                Cell cell = new Cell(fact.source(), fact.day(),
                        cut[0], cut[0] == NONE ? null : fact.elements().get(cut[0]),
                        cut[1], cut[1] == NONE ? null : fact.elements().get(cut[1]));
                long[] delta = deltas.computeIfAbsent(cell, unused -> new long[MEASURES]);
                delta[0] += sign;
                delta[1] += sign * fact.flagged();
                delta[2] += sign * fact.reassignments();
                delta[3] += sign * fact.seconds();
            }
        }

        void send(ProcessorContext<String, byte[]> context, long now) {
            long[] nothing = new long[MEASURES];
            deltas.forEach((cell, delta) -> {
                if (Arrays.equals(delta, nothing)) return;
                inFlight.incrementAndGet();
                context.forward(new Record<>(cell.key(), pack(delta), now));
            });
            deltas.clear();
            passed.addAndGet(held);
            held = 0;
            sentAt = now;
        }
    }

    static class Sums implements Processor<String, byte[], String, String> {
        ProcessorContext<String, String> context;
        KeyValueStore<String, byte[]> cells;

        @Override
        public void init(ProcessorContext<String, String> context) {
            this.context = context;
            cells = context.getStateStore("cells");
        }

        @Override
        public void process(Record<String, byte[]> record) {
            long[] sum = new long[MEASURES];
            for (byte[] part : new byte[][] {cells.get(record.key()), record.value()}) {
                for (int i = 0; part != null && i < MEASURES; i++) sum[i] += ByteBuffer.wrap(part).getLong(i * 8);
            }
            cells.put(record.key(), pack(sum));
            context.forward(record.withValue("{\"records\":" + sum[0] + ",\"flagged\":" + sum[1]
                    + ",\"reassignments\":" + sum[2] + ",\"seconds\":" + sum[3] + "}"));
            inFlight.decrementAndGet();
        }
    }

    static byte[] pack(long[] measures) {
        ByteBuffer bytes = ByteBuffer.allocate(MEASURES * 8);
        for (long measure : measures) bytes.putLong(measure);
        return bytes.array();
    }

    static StoreBuilder<?> store(String name, Serde<?> values) {
        var store = Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(name), Serdes.String(), values);
        // A live application must survive a restart. The cache spares the changelog most writes.
        return live ? store.withCachingEnabled() : store.withLoggingDisabled();
    }

    public static void main(String[] args) throws Exception {
        String brokers = args[0], topic = args[1], results = args[2];
        live = args[3].equals("live");
        changes = live ? Long.MAX_VALUE : Long.parseLong(args[3]);
        debezium = args[4].equals("debezium");
        CUTS.add(new int[] {NONE, NONE});
        for (int i = 0; i < BREAKDOWNS; i++) {
            CUTS.add(new int[] {i, NONE});
            for (int j = 0; args[5].equals("pairs") && j < i; j++) CUTS.add(new int[] {j, i});
        }

        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(store("latest", Serdes.String())).addStateStore(store("cells", Serdes.ByteArray()));
        builder.<String, byte[]>stream(topic)
                .process(Deltas::new, "latest")
                .repartition()
                .process(Sums::new, "cells")
                .to(results, Produced.valueSerde(Serdes.String()));

        Properties config = new Properties();
        config.put("application.id", results);
        config.put("bootstrap.servers", brokers);
        config.put("state.dir", "state");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.ByteArraySerde.class);
        config.put("num.stream.threads", Runtime.getRuntime().availableProcessors());
        config.put("max.task.idle.ms", -1);
        config.put("consumer.max.poll.records", 5000);
        config.put("producer.batch.size", 200000);
        config.put("producer.linger.ms", 20);
        config.put("producer.compression.type", "lz4");
        if (live) {
            config.put("commit.interval.ms", 1000); // empties the cache, so that seconds suffice to count the writes
        } else { // Short waits end a backlog sooner, but cost CPU when little arrives.
            config.put("poll.ms", 20);
            config.put("consumer.fetch.max.wait.ms", 50);
        }

        try (KafkaStreams streams = new KafkaStreams(builder.build(), config)) {
            // Without a changelog a task that moves loses its state, so reading waits until each thread has its tasks.
            if (!live) streams.pause();
            streams.start();
            while (!streams.metadataForLocalThreads().stream().allMatch(thread ->
                    thread.threadState().equals("RUNNING") && !thread.activeTasks().isEmpty())) Thread.sleep(20);
            streams.resume();
            while (passed.get() < changes || inFlight.get() > 0) {
                if (!streams.state().isRunningOrRebalancing()) throw new IllegalStateException("" + streams.state());
                Thread.sleep(live ? 1000 : 5);
            }
            System.err.println("caught up");
        }
    }
}
