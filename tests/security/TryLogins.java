import java.io.FileReader;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes a record to "orders" with each file of properties, and prints a line for each: "ok", or the error. */
public final class TryLogins {
    private TryLogins() {}

    public static void main(String[] files) throws Exception {
        for (String file : files) {
            Properties settings = new Properties();
            try (Reader reader = new FileReader(file, StandardCharsets.UTF_8)) {
                settings.load(reader);
            }
            String tokenUrl = settings.getProperty("sasl.oauthbearer.token.endpoint.url", "");
            System.setProperty("org.apache.kafka.sasl.oauthbearer.allowed.urls", tokenUrl);
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                producer.send(new ProducerRecord<>("orders", "hello")).get();
                System.out.println("ok");
            } catch (ExecutionException failed) {
                System.out.println(failed.getCause().toString().replace('\n', ' '));
            }
        }
    }
}
