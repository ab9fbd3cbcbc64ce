import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.functions.ScalarFunction;

/** The workload's cells in Flink SQL, from each incident's latest version. Arguments: see peers/__init__.py. */
public class Peer {
    static final List<String> BREAKDOWNS = List.of("priority", "state", "category", "assignment_group", "location");

    /** Passes every row and announces the first, so that planning and deployment are not timed. */
    public static class Announce extends ScalarFunction {
        static final AtomicBoolean announced = new AtomicBoolean();

        public boolean eval() {
            if (!announced.get() && !announced.getAndSet(true)) System.err.println("reading from the topic");
            return true;
        }

        @Override
        public boolean isDeterministic() {
            return false;
        }
    }

    public static void main(String[] args) throws Exception {
        String brokers = args[0], topic = args[1], results = args[2];
        boolean debezium = args[4].equals("debezium"), pairs = args[5].equals("pairs");

        Configuration config = new Configuration();
        config.setString("parallelism.default", "" + Runtime.getRuntime().availableProcessors());
        config.setString("pipeline.object-reuse", "true");
        config.setString("table.exec.mini-batch.enabled", "true");
        config.setString("table.exec.mini-batch.allow-latency", "5 s");
        config.setString("table.exec.mini-batch.size", "500000");
        config.setString("table.exec.deduplicate.mini-batch.compact-changes-enabled", "true");
        config.setString("pipeline.auto-watermark-interval", "5 s"); // a watermark ends a mini-batch
        config.setString("table.optimizer.agg-phase-strategy", "TWO_PHASE");
        // A cell's key is its grouping key as one text, which the planner cannot see.
        config.setString("table.exec.sink.upsert-materialize", "NONE");
        config.setString("table.exec.sink.require-on-conflict", "false");
        config.setString("rest.bind-address", "127.0.0.1");
        config.setString("jobmanager.bind-host", "127.0.0.1");
        config.setString("taskmanager.bind-host", "127.0.0.1");
        TableEnvironment tables = TableEnvironment.create(config);
        tables.createTemporarySystemFunction("announce", Announce.class);

        String fields = """
            sys_id STRING, sys_updated_on STRING, sys_mod_count INT, opened_at STRING, resolved_at STRING,
            reassignment_count INT, made_sla BOOLEAN,
            priority STRING, state STRING, category STRING, assignment_group STRING, location STRING
            """;
        // Only deduplication by a time attribute runs in mini-batches, so ties are settled in its milliseconds.
        tables.executeSql("""
            CREATE TABLE changes (
              %1$s, version AS CAST(%2$ssys_updated_on AS TIMESTAMP(3)) + %2$ssys_mod_count * INTERVAL '0.001' SECOND,
              WATERMARK FOR version AS version
            ) WITH (
              'connector' = 'kafka', 'properties.bootstrap.servers' = '%3$s', 'topic' = '%4$s', 'format' = 'json',
              'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
              'properties.max.poll.records' = '5000')
            """.formatted(debezium ? "`after` ROW<" + fields + ">" : fields, debezium ? "`after`." : "", brokers, topic));
        tables.executeSql("""
            CREATE TABLE cells (
              cell STRING PRIMARY KEY NOT ENFORCED, records BIGINT, flagged BIGINT, reassignments BIGINT, `seconds` BIGINT
            ) WITH (
              'connector' = 'upsert-kafka', 'properties.bootstrap.servers' = '%s', 'topic' = '%s',
              'key.format' = 'raw', 'value.format' = 'json', 'value.fields-include' = 'EXCEPT_KEY',
              'sink.buffer-flush.max-rows' = '50000', 'sink.buffer-flush.interval' = '1 s',
              'properties.batch.size' = '200000', 'properties.linger.ms' = '20', 'properties.compression.type' = 'lz4')
            """.formatted(brokers, results));

        String breakdowns = String.join(", ", BREAKDOWNS);
        tables.executeSql("""
            CREATE VIEW latest AS SELECT reassignment_count, made_sla, %1$s,
              LEFT(opened_at, 10) AS opened_on, LEFT(resolved_at, 10) AS resolved_on,
              TIMESTAMPDIFF(SECOND, %3$s, CAST(opened_at AS TIMESTAMP(0))) AS opened,
              TIMESTAMPDIFF(SECOND, %3$s, CAST(NULLIF(resolved_at, '') AS TIMESTAMP(0))) AS resolved
            FROM (
              SELECT *, ROW_NUMBER() OVER (PARTITION BY sys_id ORDER BY version DESC) AS place
              FROM (SELECT %2$s FROM changes WHERE announce())
            ) WHERE place = 1
            """.formatted(breakdowns, debezium ? "changes.`after`.*, version" : "*", "TIMESTAMP '1970-01-01 00:00:00'"));
        // Each incident is new on one day, and either open or resolved. A UNION ALL would deduplicate once a branch.
        tables.executeSql("""
            CREATE VIEW facts AS SELECT origin, %s,
              IF(origin = 'new', opened_on, resolved_on) AS on_day,
              CASE origin WHEN 'new' THEN priority = '1 - Critical' WHEN 'open' THEN reassignment_count > 0
                ELSE made_sla END AS flagged,
              IF(origin = 'new', 0, reassignment_count) AS reassignments,
              CASE origin WHEN 'new' THEN 0 WHEN 'open' THEN opened ELSE resolved - opened END AS `seconds`
            FROM latest CROSS JOIN UNNEST(ARRAY[
              CAST('new' AS STRING), IF(resolved_on = '', CAST('open' AS STRING), CAST('resolved' AS STRING))
            ]) AS sources (origin)
            """.formatted(breakdowns));

        List<String> elements = BREAKDOWNS.stream().map(name -> "COALESCE(" + name + ", '*')").toList();
        String insert = """
            INSERT INTO cells
            SELECT CONCAT_WS('|', origin, on_day, %s), COUNT(*), COUNT(*) FILTER (WHERE flagged),
              SUM(CAST(reassignments AS BIGINT)), SUM(CAST(`seconds` AS BIGINT))
            FROM facts GROUP BY origin, on_day, GROUPING SETS (%s)
            """.formatted(String.join(", ", elements), String.join(", ", cuts(pairs)));
        tables.executeSql(insert).await();
        System.err.println("caught up");
        System.exit(0);
    }

    static List<String> cuts(boolean pairs) {
        List<String> cuts = new ArrayList<>(List.of("()"));
        for (int i = 0; i < BREAKDOWNS.size(); i++) {
            cuts.add("(" + BREAKDOWNS.get(i) + ")");
            for (int j = 0; pairs && j < i; j++) cuts.add("(" + BREAKDOWNS.get(j) + ", " + BREAKDOWNS.get(i) + ")");
        }
        return cuts;
    }
}
