import java.io.FileReader;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Metric;
import org.apache.kafka.common.MetricName;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Writes to "orders" and reads it back in a group, until both clients have re-authenticated twice on each connection
 * in use. It prints "ok" if no request was retried and the consumer joined its group only once.
 */
public final class RenewTokens {
    private RenewTokens() {}

    public static void main(String[] files) throws Exception {
        Properties settings = new Properties();
        try (Reader reader = new FileReader(files[0], StandardCharsets.UTF_8)) {
            settings.load(reader);
        }
        String tokenUrl = settings.getProperty("sasl.oauthbearer.token.endpoint.url");
        System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", tokenUrl);
        settings.putAll(Map.of("group.id", "java", "auto.offset.reset", "earliest"));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
                var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of("orders"));
            String renewals = "successful-reauthentication-total";
            while (total(producer.metrics(), renewals) < 2 || total(consumer.metrics(), renewals) < 4) {
                producer.send(new ProducerRecord<>("orders", "java")).get();
                for (boolean isBack = false; !isBack; ) {
                    for (var record : consumer.poll(Duration.ofMillis(100))) {
                        isBack |= record.value().equals("java");
                    }
                }
                consumer.commitSync();
                Thread.sleep(100);
            }
            double retries = total(producer.metrics(), "record-retry-total");
            double joins = total(consumer.metrics(), "rebalance-total");
            System.out.println(retries == 0 && joins == 1 ? "ok" : retries + " retries, " + joins + " joins");
        }
    }

    private static double total(Map<MetricName, ? extends Metric> metrics, String name) {
        return metrics.values().stream()
                .filter(metric -> metric.metricName().name().equals(name))
                .mapToDouble(metric -> (Double) metric.metricValue())
                .max()
                .orElseThrow();
    }
}
