import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.LocalDate;
import java.util.List;

/** The fields that the indicators read. Jackson skips the others without building them. */
public record Incident(
        int sys_mod_count, String opened_at, String resolved_at, int reassignment_count, boolean made_sla,
        String priority, String state, String category, String assignment_group, String location) {

    public record Envelope(Incident after) {}

    /** What a version adds to one source: records, flagged, reassignments and seconds. */
    record Fact(String source, String day, List<String> elements, long flagged, long reassignments, long seconds) {}

    private static final ObjectMapper JSON =
            new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    private static final ObjectReader PLAIN = JSON.readerFor(Incident.class), WRAPPED = JSON.readerFor(Envelope.class);

    static Incident parse(byte[] message, boolean debezium) {
        try {
            return debezium ? WRAPPED.<Envelope>readValue(message).after() : PLAIN.readValue(message);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** The form in the state store, which is cheaper than JSON. */
    String pack() {
        return String.join("|", "" + sys_mod_count, opened_at, resolved_at, "" + reassignment_count, "" + made_sla,
                priority, state, category, assignment_group, location);
    }

    static Incident unpack(String packed) {
        String[] f = packed.split("\\|");
        return new Incident(Integer.parseInt(f[0]), f[1], f[2], Integer.parseInt(f[3]), Boolean.parseBoolean(f[4]),
                f[5], f[6], f[7], f[8], f[9]);
    }

    List<Fact> facts() {
        List<String> elements = List.of(priority, state, category, assignment_group, location);
        long opened = seconds(opened_at);
        return List.of(
                new Fact("new", opened_at.substring(0, 10), elements, priority.equals("1 - Critical") ? 1 : 0, 0, 0),
                resolved_at.isEmpty()
                        ? new Fact("open", "", elements, reassignment_count > 0 ? 1 : 0, reassignment_count, opened)
                        : new Fact("resolved", resolved_at.substring(0, 10), elements, made_sla ? 1 : 0,
                                reassignment_count, seconds(resolved_at) - opened));
    }

    private static long seconds(String time) {
        long day = LocalDate.of(number(time, 0, 4), number(time, 5, 7), number(time, 8, 10)).toEpochDay();
        return day * 86400 + number(time, 11, 13) * 3600 + number(time, 14, 16) * 60 + number(time, 17, 19);
    }

    private static int number(String text, int start, int end) {
        return Integer.parseInt(text, start, end, 10);
    }
}
