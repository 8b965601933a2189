// Opens the database in the folder args[0].
// Each line of input is a query. Each line of output is its rows as JSON.
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Path;
import java.util.Map;
import org.neo4j.dbms.api.DatabaseManagementServiceBuilder;

public class Neo4j {
  public static void main(String[] args) throws Exception {
    Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
      error.printStackTrace();
      System.exit(1);  // the database's threads would live on
    });
    var service = new DatabaseManagementServiceBuilder(Path.of(args[0]))
        .loadPropertiesFromFile(Path.of(args[0], "conf", "neo4j.conf")).build();
    var database = service.database("neo4j");
    var queries = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    for (String query; (query = queries.readLine()) != null; ) {
      var rows = database.executeTransactionally(query, Map.of(), result -> result.stream().toList());
      System.out.write(("ROWS " + new ObjectMapper().writeValueAsString(rows) + "\n").getBytes("UTF-8"));
      System.out.flush();
    }
    service.shutdown();
  }
}
