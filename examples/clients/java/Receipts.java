import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** JDBC. Connects to the URL in the environment variable JDBC_URL. */
public class Receipts {
    record Job(String receipt, long orderId, String email) {}

    /** The order and its job commit together, or not at all. */
    static long placeOrder(Connection db, long orderId, String email) throws SQLException {
        db.setAutoCommit(false);
        execute(db, "INSERT INTO orders (id, email) VALUES (?, ?)", orderId, email);

        // JSON text from a library goes in as ?::jsonb, since JDBC sends a String as varchar.
        try (PreparedStatement enqueue = prepare(db,
                "SELECT retry_queue.enqueue('receipts', jsonb_build_object('email', ?), key => ?)",
                email, Long.toString(orderId));
             ResultSet row = enqueue.executeQuery()) {
            row.next();
            long jobId = row.getLong(1);
            db.commit();
            return jobId;
        }
    }

    static void sendReceipt(String email) {
        if (!email.contains("@")) throw new IllegalArgumentException("no such address: " + email);
        System.out.println("receipt sent to " + email);
    }

    static List<Job> receive(Connection db) throws SQLException {
        List<Job> jobs = new ArrayList<>();
        try (PreparedStatement receive = prepare(db, """
                SELECT receipt, key::bigint, payload ->> 'email'
                  FROM retry_queue.receive('receipts', max_jobs => ?,
                                           lease => ?::interval, wait => ?::interval)""",
                10, Duration.ofMinutes(1).toString(), Duration.ofMillis(200).toString());
             ResultSet rows = receive.executeQuery()) {
            while (rows.next()) {
                jobs.add(new Job(rows.getString(1), rows.getLong(2), rows.getString(3)));
            }
        }
        db.commit(); // The lease counts only from here.
        return jobs;
    }

    /** Returns once the queue is idle. A service would loop for ever, with a longer wait. */
    static void consume(Connection db) throws SQLException {
        db.setAutoCommit(false);
        for (List<Job> jobs = receive(db); !jobs.isEmpty(); jobs = receive(db)) {
            for (Job job : jobs) {
                try {
                    sendReceipt(job.email());
                    // If the lease has lapsed, ack throws and the update is never committed.
                    execute(db, "UPDATE orders SET receipt_sent = true WHERE id = ?", job.orderId());
                    execute(db, "SELECT retry_queue.ack(?)", job.receipt());
                } catch (RuntimeException error) {
                    execute(db, "SELECT retry_queue.nack(?, ?)", job.receipt(), error.getMessage());
                }
                db.commit();
            }
        }
    }

    static PreparedStatement prepare(Connection db, String sql, Object... values)
            throws SQLException {
        PreparedStatement statement = db.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) statement.setObject(i + 1, values[i]);
        return statement;
    }

    /** Not executeUpdate, which refuses the row that even a void function returns. */
    static void execute(Connection db, String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = prepare(db, sql, values)) {
            statement.execute();
        }
    }

    public static void main(String[] args) throws SQLException {
        try (Connection db = DriverManager.getConnection(System.getenv("JDBC_URL"))) {
            if (args.length == 3 && args[0].equals("order")) {
                System.out.println(placeOrder(db, Long.parseLong(args[1]), args[2]));
            } else if (args.length == 1 && args[0].equals("consume")) {
                consume(db);
            } else {
                System.err.println("Usage: Receipts order ID EMAIL | Receipts consume");
                System.exit(2);
            }
        }
    }
}
